"""Commands that run and maintain servers, runners and relays."""
