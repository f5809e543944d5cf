"""The [load] table."""

from poolproof.config.base import Model


class Load(Model):
    pass
