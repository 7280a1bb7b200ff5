"""Regressions on the history that the engines and the evaluation share."""
