"""The visit: its state, the history of what was done at it, and what a caller can do."""
