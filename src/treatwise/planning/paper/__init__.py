"""Bennett and Doub's planner, as printed: states of change from intake, and cost per unit change."""
