"""Reads that only the page needs."""
