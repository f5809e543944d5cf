"""The events, findings and results that everything else speaks in. Depends on nothing."""
