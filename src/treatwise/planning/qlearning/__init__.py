"""The engine for the whole history: backward Q-learning on an adaptive basis."""
