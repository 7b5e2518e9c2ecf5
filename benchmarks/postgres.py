"""Durable decisions on PostgreSQL beside DBOS, and a store that is shaken while it works.

The server is a throwaway one on loopback, with fsync and synchronous_commit on.
"""

import argparse
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psycopg
from pydantic import BaseModel

from benchmarks import decisions, workload
from benchmarks.timing import show
from bt_decision import BTError, Engine, Flow, Worker
from bt_decision.nodes import Action, AsyncAction, Decide, Sleep, sequence
from tests.postgres_server import PostgresServer

WORKERS = 4


def new_database(server: PostgresServer) -> str:
    name = f"d{uuid4().hex}"
    with psycopg.connect(server.url, autocommit=True) as db:
        db.execute(f"CREATE DATABASE {name}")
    return f"{server.url.rpartition('/')[0]}/{name}"


def measure(n: int, rounds: int) -> list[list[str]]:
    cases = workload.cases(n // 2, "straight")
    contenders = {
        "one": lambda url: decisions.one_call_each(cases, url),
        "many": lambda url: decisions.in_batches(workload.cases(2 * n, "straight"), url),
        "DBOS": lambda url: decisions.peer("dbos", cases[: n // 20], url),
    }
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    with PostgresServer() as server, tempfile.TemporaryDirectory() as ledgers:
        os.environ["BTD_LEDGERS"] = ledgers
        for _ in range(rounds):
            for name, contender in contenders.items():
                count, seconds = contender(new_database(server))
                samples[name].append(count / seconds)
    one, many, dbos = map(statistics.median, samples.values())
    peer = f"DBOS {dbos:,.0f}/s"
    return [
        ["Durable decision on PostgreSQL", f"{one:,.0f}/s", peer, f"{one / dbos:.1f}×", "3×", "6×"],
        ["start_many on PostgreSQL", f"{many:,.0f}/s", peer, f"{many / dbos:.1f}×", "", ""],
    ]


class Order(BaseModel):
    ref: str


def shipping(witness: Path) -> Flow:
    def write(line: str) -> None:
        with witness.open("a") as file:
            file.write(f"{line}\n")

    check = AsyncAction("check", lambda ref: write(f"check {ref}"), idempotent=True)
    return Flow(
        "shipping",
        input=Order,
        root=sequence("order", Sleep("cool off", "1ms"), check, Decide("ship")),
        on={"ship": Action("pay", lambda ref: write(f"pay {ref}"))},
    )


def work(url: str, witness: Path) -> None:
    with Engine(url, shipping(witness), lease="2s") as engine:
        worker = Worker(engine, interval="200ms")
        signal.signal(signal.SIGTERM, lambda *_: worker.stop())
        worker.run()


def shake(server: PostgresServer, url: str, witness: Path, runs: int, pause: float) -> Counter[str]:
    """Four workers finish every run, while one is killed after each pause, or the server is."""
    command = [sys.executable, "-m", "benchmarks.postgres", "--work", url, str(witness)]
    checkout, rng, tally = Path(__file__).parent.parent, random.Random(1), Counter[str]()
    witness.touch()
    with Engine(url, shipping(witness)) as engine:
        refs = [f"o{n}" for n in range(runs)]
        engine.start_many("shipping", [{"ref": ref} for ref in refs], "ref")
        workers = [subprocess.Popen(command, cwd=checkout) for _ in range(WORKERS)]
        try:
            began, moved, paid = time.monotonic(), time.monotonic(), 0
            while _is_busy(engine):
                time.sleep(pause)
                # As a supervisor would: one that started while the server was down has exited.
                workers = [
                    w if w.poll() is None else subprocess.Popen(command, cwd=checkout)
                    for w in workers
                ]
                for wait in engine.waits("effect"):
                    # What a person would do: ask the other side whether it happened.
                    happened = f"pay {wait.run_id}" in witness.read_text().splitlines()
                    with suppress(BTError):
                        engine.settle(wait.id, happened=happened, by="operator")
                        tally["effects settled"] += 1
                if witness.stat().st_size == paid:
                    if time.monotonic() - moved > 90:
                        raise SystemExit("The workers have stopped making progress.")
                    continue
                moved, paid = time.monotonic(), witness.stat().st_size
                victim = rng.randrange(WORKERS)
                workers[victim].kill()
                workers[victim].wait()
                workers[victim] = subprocess.Popen(command, cwd=checkout)
                tally["workers killed"] += 1
                if tally["workers killed"] % 8 == 1:
                    server.crash()
                    server.start()
                    tally["server crashes"] += 1
            tally["seconds"] = round(time.monotonic() - began)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
        lines = Counter(witness.read_text().splitlines())
        ((tally["completed"],),) = engine.sql("select count(outcome) from runs").fetchall()
        tally["never paid"] = sum(not lines[f"pay {ref}"] for ref in refs)
        tally["paid twice"] = sum(lines[f"pay {ref}"] > 1 for ref in refs)
        tally["verified"] = engine.verify().ok
    return tally


def _is_busy(engine: Engine) -> bool:
    busy = "SELECT 1 FROM waits UNION ALL SELECT 1 FROM leases LIMIT 1"
    return bool(engine._journal.read(busy))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shake", type=int, metavar="RUNS", help="kill workers and the server")
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        work(options.work[0], Path(options.work[1]))
    elif options.shake:
        with PostgresServer() as server, tempfile.TemporaryDirectory() as folder:
            os.environ["BTD_LEDGERS"] = folder
            tally = shake(server, server.url, Path(folder, "witness"), options.shake, pause=2)
        show("Four workers on a shaken store", list(tally), [[f"{n:,}" for n in tally.values()]])
        sys.exit(
            tally["completed"] != options.shake
            or tally["never paid"] + tally["paid twice"]
            or not tally["verified"]
        )
    else:
        show("The loan workload on PostgreSQL", decisions.HEADER, measure(5000, 3))


if __name__ == "__main__":
    main()
