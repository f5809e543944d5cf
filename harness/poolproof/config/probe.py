"""The [probe] table."""

from poolproof.config.base import Model


class Probe(Model):
    pass
