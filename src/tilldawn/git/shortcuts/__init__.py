"""Ways to get the same answers from git with fewer processes and less reading."""
