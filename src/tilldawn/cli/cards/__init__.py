"""Commands for cards."""
