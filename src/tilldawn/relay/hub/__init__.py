"""The relay server: it authenticates peers, tracks presence and forwards frames."""
