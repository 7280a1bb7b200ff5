"""A cohort described as it is, with no model fitted."""
