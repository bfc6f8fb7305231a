"""GitHub, through the `gh` program and its login."""
