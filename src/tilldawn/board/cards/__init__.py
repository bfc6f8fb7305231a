"""Adding, changing and showing cards."""
