"""Card options: their one declaration, and the models built from it."""
