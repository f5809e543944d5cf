"""The protocol core, in conversations that a small model of the server writes out."""

from itertools import pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from poolproof.history.events import Connection
from poolproof.taps.channel import Channel
from poolproof.taps.journal import Journal, Trap
from poolproof.taps.vigil import Vigil
from poolproof.wire import errors, messages
from poolproof.wire.messages import Framer, ProtocolError, message
from poolproof.wire.session import Answer, Session

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
SYNC, ROW = message(b"S"), message(b"D", b"\0\1\0\0\0\5Z\0\0\0\5")
NOTICE = message(b"N", b"Mhello\0\0")
TAGS = {"begin": "BEGIN", "commit": "COMMIT", "insert into t": "INSERT 0 1", "select a": "SELECT 2"}
batches = st.tuples(
    st.booleans(), st.lists(st.sampled_from([*TAGS, "fail"]), min_size=1, max_size=4)
)
cuts = st.lists(st.integers(1, 40), min_size=1, max_size=8)


def conversation(script):
    """For each batch of statements, what the client sends and what the server answers."""
    status = b"I"
    for extended, statements in script:
        asked, answered = [], [NOTICE]
        for sql in statements:
            parse, bind, execute = messages.run_named("", sql)[2:5]
            asked += [parse, bind, message(b"D", b"P\0"), execute]
        for sql in statements:
            if sql == "fail" or (status == b"E" and sql != "commit"):
                answered.append(errors.DEADLOCK.encode())
                status = b"I" if status == b"I" else b"E"
                break
            answered += [message(b"1"), message(b"2"), message(b"n")] * extended
            tag = "ROLLBACK" if status == b"E" else TAGS[sql]
            answered += [*[ROW, ROW] * (sql == "select a"), message(b"C", tag.encode() + b"\0")]
            status = {"begin": b"T", "commit": b"I"}.get(sql, status)
        sent = b"".join(asked) + SYNC if extended else messages.query(";".join(statements))
        yield sent, b"".join(answered) + message(b"Z", status), status


def pieces(data, sizes):
    edges = [0]
    while edges[-1] < len(data):
        edges.append(edges[-1] + sizes[len(edges) % len(sizes)])
    return [data[start:end] for start, end in pairwise(edges)]


class Wire(bytearray):
    """A transport that keeps what is written to it."""

    write = bytearray.extend

    def __bool__(self):
        return True

    def is_closing(self):
        return True

    def close(self):
        pass


class Relay:
    def __init__(self):
        self.client, self.server, self.journal, self.traps = Wire(), Wire(), Journal(), []
        self.channel = Channel(
            Connection("service", 0),
            self.client,
            self.client.write,
            self.journal,
            self.traps,
            Drowsy(),
        )
        self.channel.server = self.server

    def events(self):
        statements = self.journal.history.statements
        transactions = list(dict.fromkeys(s.transaction for s in statements))
        return [
            (s.sql, s.tag, s.error, s.fate, bool(s.done), transactions.index(s.transaction))
            for s in statements
        ]


class Drowsy(Vigil):
    def heard(self, speaker, now):
        """There is no event loop here to keep awake."""


def relayed(script, sizes, pipelined=False, flicker=False):
    relay, turns = Relay(), list(conversation(script))
    if pipelined:
        turns = [(b"".join(t[0] for t in turns), b"".join(t[1] for t in turns), turns[-1][2])]
    for sent, answered, status in turns:
        for piece in pieces(sent, sizes):
            if flicker:  # traps come and go, even in the middle of a message
                relay.traps[:] = [] if relay.traps else [Trap(lambda _: False)]
            relay.channel.from_client(piece)
        for piece in pieces(answered, sizes):
            relay.channel.data_received(piece)
        assert relay.channel.occupied == (status != b"I")
    assert relay.server == b"".join(turn[0] for turn in turns)
    assert relay.client == b"".join(turn[1] for turn in turns)
    return relay.events()


@seeded
@given(st.lists(batches, min_size=1, max_size=5), cuts, st.booleans(), st.booleans())
def test_the_same_events_and_bytes_however_they_are_split(script, sizes, pipelined, flicker):
    assert relayed(script, sizes, pipelined, flicker) == relayed(script, [10**6])


@seeded
@given(cuts, st.integers(0, 30))
def test_hidden_answers_are_cut_out_wherever_the_reads_end(sizes, already):
    session, answer = Session(Connection("service", 0)), Answer()
    session.sent(query := messages.query("select a"), session.statement(query, 0))
    theirs = ROW + message(b"C", b"SELECT 1\0") + message(b"Z", b"I")
    passed = session.received(theirs[:already], 0)
    session.asking("select b", answer)
    closed, complete = 2 * message(b"3"), message(b"C", b"SELECT 1\0")
    ours = closed + message(b"1") + message(b"2") + NOTICE + ROW + complete + closed
    for piece in pieces(theirs[already:] + ours + message(b"Z", b"I") + NOTICE, sizes):
        passed += session.received(piece, 0)
    assert passed == theirs + 2 * NOTICE
    assert (answer.done, answer.rows, session.transparent) == (True, [["Z\0\0\0\5"]], True)


@seeded
@given(cuts)
def test_an_error_is_reworded_wherever_the_reads_end(sizes):
    session, query = Session(Connection("service", 0)), messages.query("select a")
    sent = session.failing(query, session.statement(query, 0), errors.DEADLOCK)
    refusal = messages.SqlError("", "42704", sent[5:-1].decode()).encode()
    ready = message(b"Z", b"I")
    passed = b"".join(session.received(p, 0) for p in pieces(NOTICE + refusal + ready, sizes))
    assert (passed, session.transparent) == (NOTICE + errors.DEADLOCK.encode() + ready, True)


def test_a_statement_sent_after_an_error_and_before_its_sync_is_over_at_once():
    relay, run = Relay(), b"".join(messages.run_named("", "select a")[2:5])
    relay.channel.from_client(run)
    relay.channel.data_received(errors.DEADLOCK.encode())
    relay.channel.from_client(run + messages.query("select b") + SYNC)
    relay.channel.data_received(message(b"Z", b"I"))
    assert [event[2:5] for event in relay.events()] == [("40P01", None, True)] * 3
    assert not relay.channel.occupied


any_message = st.builds(
    message,
    st.sampled_from([bytes([kind]) for kind in b"PBDECSHQFcfdX123TnIsZKG"]),
    st.sampled_from([b"", b"\0\0", b"\0begin\0", b"a\0a\0", b"commit\0", b"T", b"\xff\0\0\0\0"]),
)


@seeded
@given(st.lists(st.tuples(st.booleans(), any_message), max_size=30))
@example([(True, message(b"Q")), (False, message(b"G")), (False, message(b"Z"))])
def test_nonsense_is_passed_on_or_ends_the_connection(traffic):
    relay, sent = Relay(), {True: b"", False: b""}
    for from_client, data in traffic:
        if not relay.channel.connection.closed:
            sent[from_client] += data
            (relay.channel.from_client if from_client else relay.channel.data_received)(data)
    assert (relay.server, relay.client) == (sent[True], sent[False])
    relay.channel.close()
    assert all(statement.done for statement in relay.journal.history.statements)


@pytest.mark.parametrize("length", [0, 3, 2**31])
def test_an_impossible_length_is_refused_before_anything_is_buffered(length):
    with pytest.raises(ProtocolError):
        Framer().feed(b"Q" + length.to_bytes(4))


def test_an_invitation_to_copy_does_not_swallow_a_hidden_question():
    session, answer = Session(Connection("service", 0)), Answer()
    session.asking("select a", answer)
    session.received(message(b"G"), 0)
    session.closed(0)
    assert answer.done and answer.error and session.transparent
