"""The config's JSON Schema, for editors."""

import json

from poolproof.config.settings import Config


def config_schema() -> str:
    schema = Config.model_json_schema()
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "poolproof.toml"}
    return json.dumps(heading | schema | heading, indent=2) + "\n"
