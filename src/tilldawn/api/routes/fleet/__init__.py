"""Routes for remote runners."""
