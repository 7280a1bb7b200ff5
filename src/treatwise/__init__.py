"""Treatment decisions from patient records: usual practice, a plan, and how far to trust each."""
