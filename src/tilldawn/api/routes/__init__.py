"""Each module has a function `routes` that is given what it needs. No route writes state by itself."""
