"""The HTTP API: routes by noun, access, and the event stream."""
