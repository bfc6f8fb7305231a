"""Keeps coding agents working while nobody watches, and tells the truth about what happened."""
