"""A checkout service that keeps its pool and its payments whole under any fault."""
