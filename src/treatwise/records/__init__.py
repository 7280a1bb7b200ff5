"""Any source, read into Records: a patient table and one event table."""
