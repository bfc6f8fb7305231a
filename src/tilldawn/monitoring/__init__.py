"""Uptime, disk space, metrics, the audit and retention."""
