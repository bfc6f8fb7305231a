"""One module for each part of the server: it adds the routes and loops of that part."""
