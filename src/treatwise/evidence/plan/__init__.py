"""Whether the plan would help: estimates from held-out records, economics, and simulated experiments."""
