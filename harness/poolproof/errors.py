"""The failures that end a command with a message rather than a traceback."""


class SetupError(Exception):
    """The user's arguments, config or service need a change. The message says which."""

    exit_code = 2


class HarnessError(Exception):
    """Something of ours broke, such as PostgreSQL or Toxiproxy, so nothing can be concluded."""

    exit_code = 3
