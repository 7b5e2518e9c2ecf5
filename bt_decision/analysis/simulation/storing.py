"""A simulation's own store: the same journal and ledger, in a folder marked as simulated."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from bt_decision.analysis.simulation.playing import Stage
from bt_decision.core import limits
from bt_decision.errors import InvalidInput, StoreError
from bt_decision.journal import Commit, Moved, is_url, open_journal
from bt_decision.journal.journal import SIMULATION_MARK
from bt_decision.ledger import Ledger

_MARK_HEADING = "This store holds simulated runs, and takes no real ones. Its simulations:"


class SimulationStore:
    """Run ids of the second simulation in a store begin with "2/", and so on."""

    def __init__(self, store: str | PathLike[str], stage: Stage) -> None:
        flow, seed = stage.flow, stage.seed
        if is_url(store) or str(store) in ("", ":memory:"):
            raise InvalidInput("A simulation's store must be a folder, new or of simulations only.")
        mark = Path(store).expanduser() / SIMULATION_MARK
        try:
            mark.parent.mkdir(parents=True, exist_ok=True)
            if not mark.exists() and any(mark.parent.iterdir()):
                raise StoreError(
                    f"{store} is not empty and is not a simulation's store. Simulated runs are "
                    "never mixed with real ones: name a new folder."
                )
            earlier = mark.read_text("utf-8").splitlines() if mark.exists() else []
            if earlier and stage.has_claims:
                raise StoreError(
                    f"{store} holds a simulation already, whose once_per claims would clash with "
                    "this one's. Name a new folder."
                )
            lines = earlier or [_MARK_HEADING]
            entry = f"{len(lines)}: version {flow.version[:8]}, seed {seed!a}"
            mark.write_text("\n".join([*lines, entry, ""]), "utf-8")
        except OSError as error:
            raise StoreError(f"{store} cannot hold a simulation: {error.strerror}.") from None
        self._prefix = f"{len(lines)}/" if len(lines) > 1 else ""
        self._flow, self._journal = flow, open_journal(mark.parent)
        self._ledger = Ledger(self._journal)

    def run_id(self, case_id: object) -> str:
        text = f"{self._prefix}{case_id}"
        if not (text.strip() and text.isprintable() and len(text) <= limits.ID_CHARACTERS):
            raise InvalidInput(f"{text!r:.60} cannot be the id of a stored run.")
        return text

    def save(self, commit: Commit, holders: Mapping[str, str]) -> None:
        """A commit holds whole runs: only the leases and claims that outlast it are written."""
        commit.flows.append((self._flow.version, self._flow.name, self._flow.stored))
        commit.leased, commit.released = sorted({*commit.leased} - {*commit.released}), []
        commit.claims = [
            (claim, holders[claim]) for claim in dict(commit.claims) if claim in holders
        ]
        try:
            self._journal.commit(commit)
        except Moved:
            raise InvalidInput("Two cases have one id, so they cannot both be stored.") from None
        self._ledger.notify(len(commit.steps))

    def close(self) -> None:
        try:
            self._ledger.close()
        finally:
            self._journal.close()
