"""What is said about one patient: options, flags and their wording."""
