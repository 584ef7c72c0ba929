"""The parts of `plots` that need more than a few lines."""
