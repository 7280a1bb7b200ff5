"""What any policy would have given, estimated from held-out records of usual care."""
