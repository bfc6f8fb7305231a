"""Makes docs/images/*.png from a staged board: `.venv/bin/python -m scripts.screenshots`."""
