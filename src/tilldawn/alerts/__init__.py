"""The rules that raise and resolve alerts. `journal/alerts.py` stores them."""
