"""The state-space model of one noisy score, and planning over its beliefs."""
