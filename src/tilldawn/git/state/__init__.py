"""Reads the live state of checkouts, and watches them for changes."""
