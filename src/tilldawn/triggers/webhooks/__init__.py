"""Cards from signed HTTP requests."""
