"""Worker: fires timers, recovers abandoned work and serves tasks, until it is told to stop."""

import os
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from bt_decision.calling import log
from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.times import Duration, duration_micros
from bt_decision.engine.addressing import claim_offered
from bt_decision.engine.arguments import identifier, new_run_id
from bt_decision.engine.engine import Engine
from bt_decision.engine.operations import servable
from bt_decision.errors import InvalidInput
from bt_decision.run import Run


class Worker:
    """Any number of workers can share a store. Each serves up to `tasks` tasks at once.

    A task's function may take `cancelled`, a threading.Event that is set if the task is withdrawn.
    `on_moved` is given each run that the worker has moved, from any of its threads.
    """

    def __init__(
        self,
        engine: Engine,
        name: str | None = None,
        tasks: int = 4,
        interval: Duration = "1s",
        on_moved: Callable[[Run], None] | None = None,
    ) -> None:
        if tasks < 1:
            raise InvalidInput("A worker needs room for at least one task.")
        default = f"{socket.gethostname()}-{os.getpid()}-{new_run_id()[-4:]}"
        self.name = identifier(name or default, "A worker's name")
        self._engine, self._runner = engine, engine._runner
        self._room, self._interval = tasks, duration_micros(interval) / 1e6
        self._busy: dict[str, Event] = {}
        self._on_moved = on_moved
        self._stopping = False
        self._news = Event()

    def run(self, *, until_idle: bool = False) -> None:
        """Work until `stop` is called or, with `until_idle`, until nothing is ready to be done."""
        listening = self._runner.journal.listening(self._news.set)
        with listening, ThreadPoolExecutor(self._room, "bt_decision-task") as pool:
            while not self._stopping or self._busy:
                self._news.clear()
                was_busy = bool(self._busy)
                try:
                    self._tell_withdrawn()
                    worked = not self._stopping and self._take_work(pool)
                except Exception as error:
                    if until_idle:
                        raise
                    log.warning("The worker will try again: %s", error)
                    worked = False
                if until_idle and not worked and not was_busy:
                    return
                if not worked and (was_busy or not self._stopping):
                    self._news.wait(self._interval)

    def stop(self) -> None:
        """Take no more work. `run` returns once the tasks in hand are finished and recorded."""
        self._stopping = True
        self._news.set()

    def _take_work(self, pool: ThreadPoolExecutor) -> bool:
        try:
            for run_id in self._engine.sweep(stop=lambda: self._stopping):
                self._tell_moved(run_id)
        finally:  # Tasks are served even while some run cannot be swept.
            claimed = self._claim_tasks(pool)
        return claimed

    def _claim_tasks(self, pool: ThreadPoolExecutor) -> bool:
        claimed = False
        for key in servable(self._runner, "task:"):
            if self._stopping or len(self._busy) >= self._room:
                break
            if found := claim_offered(self._runner, key, {"by": self.name}):
                run, wait = found
                self._runner.leases.hold(key)
                self._busy[run.wait_id(wait)] = Event()
                pool.submit(self._serve, run, wait, run.wait_id(wait))
                claimed = True
        return claimed

    def _serve(self, run: RunState, wait: OpenWait, wait_id: str) -> None:
        runner = self._runner
        try:
            announced: list[OpenWait] = []
            outcome = runner.perform(run, wait, cancelled=self._busy[wait_id])
            given = outcome[1] | {"by": self.name}
            runner.serve(runner.report(run.id, wait, (outcome[0], given), announced), announced)
            self._tell_moved(run.id)
        except Exception:
            log.exception("Task %s could not be recorded. Its lease will lapse.", wait_id)
        finally:
            runner.leases.held.discard((run.id, wait.number))
            del self._busy[wait_id]
            self._news.set()

    def _tell_moved(self, run_id: str) -> None:
        if self._on_moved:
            self._on_moved(self._engine.get(run_id))

    def _tell_withdrawn(self) -> None:
        for wait_id, cancelled in self._busy.copy().items():
            run_id, _, number = wait_id.rpartition(":")
            if self._runner.journal.lease((run_id, int(number))) is None:
                cancelled.set()
