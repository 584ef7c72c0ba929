"""Users' tables: read from their files, coded as bits, and written back."""
