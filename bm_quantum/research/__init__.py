"""Audits of samplers, and whole experiments run from one file."""
