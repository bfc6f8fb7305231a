"""The folder in which a job works: its creation, commits and removal."""
