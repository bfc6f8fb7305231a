"""Turns a backlog, kept as Markdown or exported from a tracker, into cards."""
