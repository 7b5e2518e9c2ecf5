"""Opening and closing a store, and reading single runs from it."""

from collections.abc import Callable
from datetime import datetime
from os import PathLike
from typing import NoReturn, Self

from bt_decision.core.record import read_head, restore
from bt_decision.core.times import Duration, duration_micros
from bt_decision.engine.runner import Runner
from bt_decision.errors import InvalidInput, StoreError
from bt_decision.flow import Flow
from bt_decision.journal import open_journal
from bt_decision.ledger import Ledger
from bt_decision.run import Event, Run, events_of


class Store:
    def __init__(
        self,
        store: str | PathLike[str],
        *flows: Flow,
        clock: Callable[[], datetime] | None = None,
        lease: Duration = "30s",
        create: bool = True,
        dry_run: bool = False,
    ) -> None:
        """Open a store: a folder, ":memory:" or a postgresql:// URL.

        `flows` supply the code for the runs found there. `clock` returns an aware datetime. Work
        whose process has been silent for `lease` counts as abandoned. With `dry_run`, the runs
        that it starts record their actions as skipped; a store holds either dry runs or real ones.
        """
        if not isinstance(store, str | PathLike) or not str(store):
            raise InvalidInput(f"An Engine takes its store first, such as a folder, not {store!r}.")
        lease_micros = max(duration_micros(lease), 1000)
        self._journal = open_journal(store, create=create)
        self._ledger = Ledger(self._journal)
        self._runner = Runner(self._journal, clock, lease_micros, self._ledger.notify)
        self._closed = False
        self._dry_run, self._mode_checked = dry_run, False
        try:
            for flow in flows:
                self._runner.catalog.add(flow)
            if dry_run and self._journal.is_dry_run() is False:
                raise StoreError("This store holds real runs, and dry runs need one of their own.")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Bring the ledger up to date and release the store."""
        if not self._closed:
            self._closed = True
            try:
                self._runner.leases.close()
                self._ledger.close()
            finally:
                self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("An Engine cannot be pickled. Open one on its store in each process.")

    def get(self, id: str) -> Run:
        """A run as it stands. Loading it runs none of the flow's code."""
        return Run.keeping(self._runner.load(id))

    def history(self, run_id: str) -> list[Run]:
        """The run as it stood after each of its steps."""
        runner, runs = self._runner, []
        run_id = runner.load(run_id).id
        state = runner.new_run(
            runner.catalog.version(runner.load(run_id).program.version), run_id, 0
        )
        for step in self._journal.steps(run_id):
            state.program = runner.catalog.version(read_head(step.head).version).program
            restore(state, [step])
            runs.append(Run(state))
        return runs

    def flow(self, name: str) -> Flow:
        """A flow by its name, or by the start of a version that the store holds."""
        return self._runner.catalog.find(name)

    def events(self, run_id: str) -> list[Event]:
        """All that has happened in a run, in order."""
        run, catalog = self._runner.load(run_id), self._runner.catalog
        steps = self._journal.steps(run.id)
        programs = [catalog.version(read_head(step.head).version).program for step in steps]
        return list(events_of(zip(steps, programs, strict=True), run))
