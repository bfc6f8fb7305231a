"""Background work: loops with heartbeats, keyed tasks and claims."""
