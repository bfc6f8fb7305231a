"""What a server and a runner say to each other, on the wire and on disk."""
