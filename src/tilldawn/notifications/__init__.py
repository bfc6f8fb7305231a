"""Sends alerts, reports and heartbeats to the user's channels."""
