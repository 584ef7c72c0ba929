"""Moment matching: one loop, for every sampler."""
