"""Cards and shifts that recur."""
