"""The two halves as one object: recommend, update, save, load."""
