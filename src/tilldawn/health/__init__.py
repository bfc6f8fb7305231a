"""Heartbeats and alerts, for every loop to use."""
