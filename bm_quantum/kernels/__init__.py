"""Numba code: arrays in, arrays out, no labels and no dimod."""
