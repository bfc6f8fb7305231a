"""Counts an agent's tokens and estimates their cost. Supervisors use it, so it imports little."""
