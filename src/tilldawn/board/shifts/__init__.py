"""Shifts, budgets and the ledger of spending."""
