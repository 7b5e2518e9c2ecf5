"""What the commands on waits share."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from bt_decision.cli.loading import open_engine
from bt_decision.cli.output import print_note, safe
from bt_decision.cli.stopping import clean_stop
from bt_decision.errors import InvalidInput, UnknownRun, UnknownWait, did_you_mean

if TYPE_CHECKING:
    from bt_decision import Engine


@contextmanager
def engine_for(
    wait_id: str, store: str, flows: list[str] | None = None, lease: str = "30s"
) -> Iterator["Engine"]:
    """An engine for a call on one wait. A run's id in its place gets that run's waits listed."""
    with clean_stop(), open_engine(store, flows, lease=lease) as engine:
        try:
            yield engine
        except UnknownWait:
            with suppress(UnknownRun):
                run = engine.get(wait_id)
                listed = "; ".join(f"{wait.id}, for {wait.what}" for wait in run.waits)
                has = f"Its waits: {listed}." if listed else f"It is {run.status}, and has none."
                raise UnknownWait(f'"{wait_id}" is a run, and this needs a wait. {has}') from None
            raise


def check_names(engine: "Engine", kind: str, names: list[str], is_empty: bool) -> None:
    """A slip must not pass for an empty list. Another unknown name may be of a flow yet to run."""
    from bt_decision.engine.lookup import roles_and_queues

    known = roles_and_queues(engine)[kind] if names else set()
    for name in sorted(set(names) - known):
        hint = did_you_mean(name, known) or did_you_mean(name.casefold(), known)
        message = f'No flow in this store has the {kind} "{name}".{hint}'
        if hint and is_empty:
            raise InvalidInput(message)
        print_note(safe(message))
