"""What a runner needs when its server is on another machine."""
