"""Where repositories are hosted: their issues, pull requests and CI. GitHub is the only one so far."""
