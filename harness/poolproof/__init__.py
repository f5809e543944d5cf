"""Chaos and load tests for PostgreSQL connection pools."""
