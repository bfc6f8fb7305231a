"""Routes for cards, their runs and shifts."""
