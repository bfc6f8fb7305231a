"""How runners and servers connect to relays."""
