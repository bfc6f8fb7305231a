"""What the board knows of its runners and servers."""
