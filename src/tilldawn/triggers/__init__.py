"""What creates cards automatically."""
