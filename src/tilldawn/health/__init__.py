"""Heartbeats, chores and alerts, for every loop to use."""
