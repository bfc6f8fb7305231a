"""Extracts and compares the text of pages, feeds and JSON, in worker processes."""
