"""The [guardrails] and [[errors]] tables."""

from poolproof.config.base import Model


class Guardrails(Model):
    pass


class ErrorRule(Model):
    pass
