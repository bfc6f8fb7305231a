"""The stored state of merges, pull requests and folder clean-up."""
