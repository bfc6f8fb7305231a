"""The circuit breaker, and the rules for what counts as a failure."""
