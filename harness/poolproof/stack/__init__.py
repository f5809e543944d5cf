"""Start and stop PostgreSQL, Toxiproxy, PgBouncer and the service, leaving nothing behind."""
