"""Every error that the library raises on purpose. `code` is stable, for programs to match on."""

from collections.abc import Iterable
from difflib import get_close_matches


class BTError(Exception):
    """The base of every error that the library raises on purpose."""

    code = "error"


class FlowError(BTError):
    """A flow's definition is wrong or unsafe."""

    code = "invalid_flow"


class InvalidInput(BTError):
    """A case, fact, answer, result or argument was refused. Nothing changed."""

    code = "invalid_input"


class CaseFileError(InvalidInput):
    """A file of cases cannot be read, or can be read in more than one way."""

    code = "invalid_case_file"


class UnknownFlow(InvalidInput):
    """Neither the engine nor the store has a flow with this name."""

    code = "unknown_flow"


class UnknownRun(BTError):
    """The store has no run with this id."""

    code = "unknown_run"


class UnknownWait(BTError):
    """No wait with this id was ever opened."""

    code = "unknown_wait"


class Conflict(BTError):
    """The call contradicts what the run has already recorded."""

    code = "conflict"


class ErasedRun(Conflict):
    """The run's data was erased, so nothing can be compared with it or added to it."""

    code = "erased_run"


class StaleFacts(Conflict):
    """The facts of a gate have changed since they were shown to the person who answers."""

    code = "stale_facts"


class WaitClosed(BTError):
    """The wait existed but is over. A subclass says how it ended."""

    code = "wait_closed"


class WaitAnswered(WaitClosed, Conflict):
    """The wait already has another answer or result."""

    code = "wait_answered"


class WaitExpired(WaitClosed):
    """The wait's deadline came first."""

    code = "wait_expired"


class WaitCancelled(WaitClosed):
    """The wait was withdrawn: its branch was pre-empted, its facts changed or its run ended."""

    code = "wait_cancelled"


class NotAllowed(BTError):
    """This person may not do this to this wait."""

    code = "not_allowed"


class MissingCode(BTError):
    """The call needs a flow's Python code, which this process was not given."""

    code = "missing_code"


class StoreError(BTError):
    """The store cannot be opened, read or written. Nothing acknowledged was lost."""

    code = "store_error"


class NoStore(StoreError):
    """There is no store at that place, and the call would not create one."""

    code = "no_store"


class StoreBusy(StoreError):
    """Another program held the store for longer than the engine waits."""

    code = "store_busy"


class QueryError(BTError):
    """The ledger refused a SQL query."""

    code = "invalid_query"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, with a leading space, or nothing."""
    nearest = get_close_matches(word, list(known), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
