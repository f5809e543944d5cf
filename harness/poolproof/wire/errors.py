"""The errors that are injected, with the server's own codes and words."""

from poolproof.wire.messages import SqlError

CHECK_VIOLATION = SqlError(
    "check-violation", "23514", 'new row for relation "any" violates check constraint "any_check"'
)
DEADLOCK = SqlError("deadlock", "40P01", "deadlock detected")
SERIALIZATION = SqlError(
    "serialization", "40001", "could not serialize access due to concurrent update"
)
STATEMENT_TIMEOUT = SqlError(
    "statement-timeout", "57014", "canceling statement due to statement timeout"
)
LOCK_TIMEOUT = SqlError("lock-timeout", "55P03", "canceling statement due to lock timeout")
READ_ONLY = SqlError("read-only", "25006", "cannot execute INSERT in a read-only transaction")
CANCELED = SqlError("canceled", "57014", "canceling statement due to user request")
TOO_MANY_CLIENTS = SqlError("too-many-clients", "53300", "sorry, too many clients already", "FATAL")
STARTING_UP = SqlError("starting-up", "57P03", "the database system is starting up", "FATAL")
