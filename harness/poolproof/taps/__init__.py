"""Everything that touches the running service. Each tap writes what it sees to one journal."""
