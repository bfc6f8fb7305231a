"""The end-to-end encrypted channel between a server and a runner, and its streams."""
