"""Whether and when: the chance that a new therapy starts within stated times."""
