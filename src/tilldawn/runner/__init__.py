"""Carries out runs on this machine. It never touches the database."""
