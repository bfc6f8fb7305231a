"""The server's side of having runners on other machines."""
