"""Checks a machine and a repository before a night."""
