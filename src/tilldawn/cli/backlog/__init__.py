"""Commands that prepare a project, and fill the board with its work."""
