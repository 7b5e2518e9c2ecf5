"""Kill real processes with SIGKILL while they decide on one store, then check the promises.

First one process at a time dies just before, and just after, each commit in the life of a run.
Then four at a time race through the same runs, and each dies at a commit or at a random instant.
Effects and acknowledgements go to a witness file, against which the store is audited at the end.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from importlib import import_module
from itertools import count
from multiprocessing.connection import Connection
from multiprocessing.connection import wait as wait_for_any
from pathlib import Path
from random import Random

from pydantic import BaseModel

from bt_decision import Engine, Flow, Run, Wait
from bt_decision.engine.runner import Runner
from bt_decision.errors import UnknownRun, WaitClosed
from bt_decision.journal import Commit, is_url
from bt_decision.nodes import Action, AsyncAction, HumanGate, Sleep, WaitEvent, parallel, sequence

RACERS = 4
FORK = multiprocessing.get_context("fork")


class Order(BaseModel):
    ref: str


class World:
    """The store, the witness file, and a clock that moves on only when no process is alive."""

    def __init__(self, store: str, witness: Path) -> None:
        self.store, self._witness = store, witness
        self._file = os.open(witness, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self.now = datetime(2027, 1, 4, tzinfo=UTC)
        goods = AsyncAction("ship", "couriers"), WaitEvent("receipt", "received")
        self.flow = Flow(
            "order",
            input=Order,
            root=sequence(
                "order",
                Action("reserve", self._effect("reserve"), idempotent=True),
                HumanGate("review", notify=self._effect("notify")),
                parallel("deliver", *goods, Action("label", self._effect("label"))),
            ),
            on={"approve": Action("pay", self._effect("pay"), once_per="ref")},
            always=Sleep("cool off", "1h"),
        )

    def _effect(self, name: str) -> Callable[[str, str], None]:
        def effect(run_id: str, idempotency_key: str) -> None:
            self.witness(name, run_id, idempotency_key)

        return effect

    def witness(self, what: str, run_id: str, detail: str) -> None:
        os.write(self._file, f"{what} {run_id} {detail}\n".encode())

    def witnessed(self) -> dict[str, dict[str, list[str]]]:
        seen: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for what, run_id, detail in map(str.split, self._witness.read_text().splitlines()):
            seen[run_id][what].append(detail)
        return seen

    def has_happened(self, key: str) -> bool:
        return key.encode() in self._witness.read_bytes()

    def open(self) -> Engine:
        return Engine(self.store, self.flow, clock=lambda: self.now)

    def next_day(self) -> None:
        self.now += timedelta(days=1)


def serve(world: World, engine: Engine, wait: Wait, who: str, option: str = "approve") -> None:
    """Give a wait what it waits for. Once the call has returned, that is acknowledged."""
    with suppress(WaitClosed):  # Another process was quicker.
        if wait.kind == "human":
            engine.answer(wait.id, option, who)
            world.witness("answered", wait.run_id, who)
        elif wait.kind == "task":
            engine.complete(wait.id, who)
            world.witness("completed", wait.run_id, who)
        elif wait.kind == "event":
            engine.send(wait.run_id, "received", key="hook")
            world.witness("sent", wait.run_id, "hook")
        elif wait.kind == "effect":
            happened = world.has_happened(wait.idempotency_key or "")
            engine.settle(wait.id, happened=happened, by=who)


def live_one_run(world: World, run_id: str) -> None:
    engine = world.open()
    run = engine.start(world.flow, {"ref": run_id}, run_id)
    world.witness("started", run_id, "alone")
    while run.status == "waiting" and run.waits[0].kind != "timer":
        serve(world, engine, run.waits[0], "ana")
        run = engine.get(run_id)


def race(world: World, day: int, who: str) -> None:
    """Never returns. Each racer starts the same runs, and serves whatever is waiting."""
    engine, random = world.open(), Random(who)
    for turn in count():
        refs = [f"{day}-{turn}-{n}" for n in range(3 if turn % 3 == 1 else 1)]
        if len(refs) == 1:
            engine.start(world.flow, {"ref": refs[0]}, refs[0])
        else:
            engine.start_many(world.flow, [{"ref": ref} for ref in refs], "ref")
        for ref in refs:
            world.witness("started", ref, who)
        for kind in ("effect", "task", "event", "human"):
            for wait in engine.waits(kind, limit=6):
                serve(world, engine, wait, who, "reject" if random.random() < 0.2 else "approve")
        engine.sweep()
        if random.random() < 0.04:  # So that some die while they write the ledger.
            engine.sql("select count(*) from events")


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def at_commit(number: int, moment: str, then: Callable[[], None]) -> None:
    """In this process, call `then` just "before" or just "after" the commit with this number."""
    commits, real = count(1), Runner.commit

    def commit(runner: Runner, steps: Commit) -> None:
        is_the_one = next(commits) == number
        if is_the_one and moment == "before":
            then()
        try:
            real(runner, steps)
        finally:
            if is_the_one and moment == "after":
                then()

    Runner.commit = commit  # type: ignore[method-assign, assignment]


def kill_at_each_commit(world: World) -> int:
    def doomed(number: int, moment: str) -> None:
        at_commit(number, moment, die)
        live_one_run(world, f"{moment}-{number}")

    for kills in count():
        process = FORK.Process(target=doomed, args=(kills // 2 + 1, ("before", "after")[kills % 2]))
        process.start()
        process.join()
        if process.exitcode == 0:  # The run has fewer commits than that.
            return kills
        _require_killed(process)
    raise AssertionError


def kill_racers(world: World, day: int, random: Random) -> Counter[str]:
    def doomed(who: str, number: int, moment: str, parent: Connection) -> None:
        if moment != "random":
            at_commit(number, moment, die)
        elif number:
            at_commit(number, "before", lambda: parent.send("kill me soon"))
        else:
            parent.send("kill me as I open the store")
        race(world, day, who)

    alive, moments = {}, Counter[str]()
    for racer in range(RACERS):
        moment = random.choice(("random", "random", "before", "after"))
        number = random.randint(0 if moment == "random" else 1, 40)
        ours, theirs = FORK.Pipe(duplex=False)
        alive[ours] = FORK.Process(target=doomed, args=(f"{day}.{racer}", number, moment, theirs))
        alive[ours].start()
        theirs.close()
        moments[moment] += 1
    processes = list(alive.values())
    try:
        while alive and (ready := wait_for_any(list(alive), timeout=120)):
            process = alive.pop(ready[0])  # type: ignore[call-overload]
            time.sleep(random.expovariate(1 / 0.004))
            process.kill()
    finally:
        for process in processes:
            process.kill()
            process.join()
    if alive:
        raise SystemExit("A process made no progress for two minutes.")
    for process in processes:
        _require_killed(process)
    return moments


def _require_killed(process: multiprocessing.process.BaseProcess) -> None:
    if process.exitcode != -signal.SIGKILL:
        raise SystemExit(f"A process ended by itself, with exit code {process.exitcode}.")


def finish(world: World, engine: Engine) -> None:
    for _ in range(20):
        world.next_day()
        engine.sweep()
        for wait in engine.waits():
            serve(world, engine, wait, "survivor")


def audit(world: World, engine: Engine) -> Iterator[str]:
    """Each way in which the store, or the effects, break a promise."""
    seen = world.witnessed()
    stored = dict(engine.sql("select run_id, count(*) from events group by all").fetchall())
    for run_id in sorted({*seen, *stored}):
        try:
            run = engine.get(run_id)
        except UnknownRun:
            yield f"{run_id}: the run is lost"
            continue
        problems = _audit_run(engine, run, seen[run_id], stored.get(run_id, 0))
        yield from (f"{run_id}: {problem}" for problem in problems)
    if not (report := engine.verify(replay=True)).ok:
        yield str(report)


def _audit_run(engine: Engine, run: Run, seen: dict[str, list[str]], rows: int) -> Iterator[str]:
    events = engine.events(run.id)
    approved = int(run.outcome == "approve")
    if run.status != "completed" or run.waits:
        yield f"it could not be finished: {run!r}"
    if rows != len(events):
        yield f"the ledger has {rows} of its {len(events)} events"
    for effect in ("pay", "label"):
        if len(seen[effect]) != approved:
            yield f"{effect} ran {len(seen[effect])} times for the outcome {run.outcome}"
    if len(seen["notify"]) > 1 or len(set(seen["reserve"])) != 1:
        yield f"it notified with the keys {seen['notify']} and reserved with {seen['reserve']}"

    def recorded(field: str, node: str | None, *types: str) -> list[str]:
        return [e.payload[field] for e in events if e.type in types and e.node == node]

    gate = recorded("by", "review", "human_gate.approved", "human_gate.rejected")
    for what, record, times in (
        ("answered", gate, 1),
        ("completed", recorded("value", "ship", "action.executed"), approved),
        ("sent", recorded("key", None, "event.received"), approved),
    ):
        if len(record) != times or not set(seen[what]) <= set(record):
            yield f"{what} is recorded as {record}, and was acknowledged as {seen[what]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000, help="how many racers to kill")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", help="an empty folder or PostgreSQL schema")
    options = parser.parse_args()
    # Children are forked with their libraries loaded, and before this process opens the store.
    for library in ("duckdb", *(["psycopg"] if is_url(options.store or "") else [])):
        import_module(library)
    with tempfile.TemporaryDirectory(prefix="btd-crashes-") as folder:
        world = World(options.store or f"{folder}/store", Path(folder) / "witness")
        alone, racing, random = kill_at_each_commit(world), Counter[str](), Random(options.seed)
        while racing.total() < options.kills:
            world.next_day()
            racing += kill_racers(world, racing.total() // RACERS, random)
        with world.open() as engine:
            finish(world, engine)
            problems = list(audit(world, engine))
            types = dict(engine.sql("select type, count(*) from events group by all").fetchall())
        runs = world.witnessed().values()
    calls = ("started", "answered", "completed", "sent")
    figures = {
        "killed alone, at each commit": alone,
        "killed racing, before a commit": racing["before"],
        "killed racing, after a commit": racing["after"],
        "killed racing, at a random instant": racing["random"],
        "runs": types["flow.started"],
        "calls acknowledged": sum(len(seen[call]) for seen in runs for call in calls),
        "calls that lost a race": types.get("attempt.refused", 0),
        "idempotent effects repeated": sum(len(seen["reserve"][1:]) for seen in runs),
        "unknown effects settled": types.get("action.settled", 0),
        "notices cut short": types.get("notice.failed", 0),
        "broken promises": len(problems),
    }
    print(*(f"{name}: {figure:,}" for name, figure in figures.items()), *problems[:50], sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
