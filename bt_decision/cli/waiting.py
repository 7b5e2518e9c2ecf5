"""What the commands on waits share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from bt_decision.cli.loading import open_engine
from bt_decision.cli.output import print_note, safe
from bt_decision.cli.stopping import clean_stop
from bt_decision.errors import InvalidInput, UnknownRun, UnknownWait

if TYPE_CHECKING:
    from bt_decision import Engine
    from bt_decision.engine.names import NameKind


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


def check_names(
    engine: "Engine", kind: "NameKind", names: Iterable[str], is_empty: bool = False
) -> None:
    """A slip must not pass for an empty list. Another unknown name may be of a flow yet to run."""
    for message, is_near_miss in engine._names.unknown(kind, names):
        if is_near_miss and is_empty:
            raise InvalidInput(message)
        print_note(safe(message))
