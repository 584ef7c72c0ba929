"""Couplings and fields between the user's columns, with their standard errors."""
