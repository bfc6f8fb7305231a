"""The sandbox: one policy for all code that an agent could have written, and its enforcement."""
