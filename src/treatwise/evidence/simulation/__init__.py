"""Experiments on simulated patients, the simulator's check, and the paper's tables."""
