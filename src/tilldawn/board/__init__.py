"""Cards, runs, the breaker and shifts: the only writer of their state."""
