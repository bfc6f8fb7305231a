"""Issue triggers: an issue that gets a chosen label becomes a card."""
