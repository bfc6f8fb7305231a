"""Fetches watched URLs without reaching private addresses."""
