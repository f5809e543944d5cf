"""The PostgreSQL protocol and SQL text: bytes in, events out, no I/O."""
