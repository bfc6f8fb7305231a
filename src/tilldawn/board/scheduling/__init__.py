"""Decides which job starts next and where, and passes it to a runner."""
