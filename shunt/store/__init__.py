"""The ledger, spending totals, saved sessions and tokens, on SQLite or PostgreSQL."""
