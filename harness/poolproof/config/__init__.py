"""poolproof.toml as typed settings. `reading.read_config` is the way in."""
