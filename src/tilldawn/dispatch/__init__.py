"""Gives ready cards to runners."""
