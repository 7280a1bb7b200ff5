"""Doubts about a cohort that can be raised before any model is fitted."""
