"""From records to each patient's decisions: when they fell, what was known, and what followed."""
