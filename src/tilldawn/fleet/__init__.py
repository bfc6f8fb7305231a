"""The server's side of remote runners."""
