"""The git work between review and the base: a card's own change, and the commits made of it."""
