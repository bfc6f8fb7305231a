"""Watches: a page, feed or API changes, and a card is made."""
