"""What clinicians usually choose next."""
