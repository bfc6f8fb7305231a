"""Which files define a card's check: tests, the configuration of tools, and the scripts that it runs."""
