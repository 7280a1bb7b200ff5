"""Ways to choose an action from a history: usual care, baselines, and safe improvement."""
