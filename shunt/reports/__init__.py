"""Queries and statistics over recorded results."""
