"""Checks on stored bytes: a step against its hash, a spec or a snapshot against its name."""

from collections.abc import Callable
from functools import lru_cache

from blake3 import blake3

from bt_decision.core.program import Program
from bt_decision.core.record import SALT_BYTES, Head, Step, chain_hash, payload_digest, read_head
from bt_decision.errors import StoreError
from bt_decision.flow import Flow

HASH_BYTES = 32
_PROGRAMS = 256
# What a record that no engine wrote can make the core raise.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, AssertionError, RecursionError)


class Altered(StoreError):
    """Something stored is missing, or is not what its hash stands for."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"The store is damaged: {problem}. Run `btd verify`.")
        self.problem = problem


class BrokenLink(Exception):
    """A stored step that does not follow from the one before it."""


def checked_head(step: Step, seq: int, previous: bytes) -> Head:
    """The head of a run's `seq`th stored step, given the hash of the step before it."""
    run_id, stored_seq, head, salt, payload, chained, digest = step
    if stored_seq != seq:
        raise BrokenLink(f"it is missing, and step {stored_seq!r:.20} stands in its place")
    try:
        # The lengths are fixed so that no byte can pass from one hashed part to the next.
        if digest is None and salt is not None and payload is not None and len(salt) == SALT_BYTES:
            digest = payload_digest(salt, payload)
        elif digest is None or salt is not None or payload is not None or len(digest) != HASH_BYTES:
            raise BrokenLink("it should have a salt and a payload or, once erased, a digest")
        if chain_hash(previous, digest, head) != chained:
            raise BrokenLink("its bytes do not match its hash")
        named = read_head(head)
    except (TypeError, ValueError):
        raise BrokenLink("it is not stored as a step is") from None
    if named.run_id != run_id or named.seq != seq:
        raise BrokenLink(f'it is filed here, but is step {named.seq} of run "{named.run_id}"')
    return named


def is_named(name: object, content: object) -> bool:
    return isinstance(content, bytes) and blake3(content).hexdigest() == name


def checked(read: Callable[[str], bytes | None], what: str) -> Callable[[str], bytes]:
    """A reader of specs or snapshots that gives only the bytes which the name stands for."""

    def read_checked(name: str) -> bytes:
        content = read(name)
        if content is None:
            raise Altered(f"{what} {name!s:.8} is missing")
        if not is_named(name, content):
            raise Altered(f"{what} {name!s:.8} has been altered")
        return content

    return read_checked


def programs(read_spec: Callable[[str], bytes | None]) -> Callable[[str], Program]:
    """Flow versions built from their specs alone, with none of the user's functions or classes."""
    read = checked(read_spec, "flow version")
    return lru_cache(maxsize=_PROGRAMS)(lambda version: _program(read(version)))


@lru_cache(maxsize=_PROGRAMS)
def _program(spec: bytes) -> Program:
    return Flow.from_stored(spec).program
