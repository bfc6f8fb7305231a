"""What a run is told, and what its reports mean for its card."""
