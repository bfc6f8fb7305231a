"""Builds the parts and owns their lifetimes. Each other module here wires one part."""
