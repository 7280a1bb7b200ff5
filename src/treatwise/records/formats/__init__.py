"""A module per format, each of which gives a Table."""
