"""The console over HTTP on loopback: each page on a large store, and starting runs.

python -m benchmarks.console [--runs 100000] [--store DIR]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

from benchmarks import loan
from benchmarks.timing import Contender, Stopwatch, interleave, show
from benchmarks.workload import Case
from bt_decision import Engine
from bt_decision.ledger import reports
from bt_decision.visualize.console import RIGHTS, Users

ANSWERED = 1_000
REPEATS = 7
STARTS = 400
BATCH = 100


class Client:
    """The standard library's client, since it leaves the most of a small machine to the server."""

    def __init__(self, address: str, token: str) -> None:
        self._connection = HTTPConnection(address)
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def call(self, path: str, body: object = None) -> bytes:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self._connection.request(method, path, content, self._headers)
        reply = self._connection.getresponse()
        data = reply.read()
        assert reply.status == 200, (path, reply.status, data[:300])
        return data


def fill(store: Path, runs: int) -> tuple[str, dict[str, str]]:
    """A token, and each page's path."""
    with Engine(store, loan.flow) as engine:
        if not engine.sql("select count(*) from runs").fetchone()[0]:
            cases = ((f"L{number}", case) for number, case in enumerate(loan.cases(runs, "mixed")))
            assert all(started.run for started in engine.start_each(loan.flow, cases))
            for wait in engine.waits("human", limit=min(ANSWERED, runs // 100)):
                engine.answer(wait.id, "approve", by="ben")
            engine.label_many({f"L{number}": "approve" for number in range(0, runs, 10)})
        wait = engine.waits("human", limit=1)[0]
        (middle,) = engine.sql("select epoch_us(median(started_at)) from runs").fetchone()
        token = Users(engine).add("ana", rights=RIGHTS, replace=True)
    return token, {
        "inbox": "/",
        "review": f"/review/{wait.id}",
        "run": f"/runs/{wait.run_id}",
        "timeline": f"/runs/{wait.run_id}/timeline",
        "errors": "/errors",
        "runs": "/runs",
        "runs, half-way down": f"/runs?after={middle}_L",
        "runs, filtered": "/runs?status=completed&outcome=hold",
        "runs, searched": "/runs?q=L77",
        "flows": "/flows",
        "flow with traffic": f"/flows/{loan.flow.version}",
        **{f"report {name}": f"/reports/{name}" for name in reports.names()},
        "report by-field": "/reports/by-field?field=amount",
    }


@contextmanager
def serving(store: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "bt_decision", "serve", "--port", "0", "--store", str(store)]
    command += ["--flow", "benchmarks.loan:flow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().partition("http://")[2].partition(". ")[0]
        finally:
            server.terminate()


def time_pages(client: Client, pages: dict[str, str]) -> list[list[str]]:
    """A run is started before each round, so that the ledger always has to catch up."""
    times: dict[str, list[float]] = {name: [] for name in pages}
    for case in loan.cases(REPEATS + 1, "mixed"):
        client.call("/api/runs", {"flow": "loan", "case": case})
        for name, path in pages.items():
            with Stopwatch() as watch:
                client.call(path)
            times[name].append(watch.seconds * 1000)
    return [
        [name, f"{first:,.0f}", f"{statistics.median(rest):,.0f}", f"{max(rest):,.0f}"]
        for name, (first, *rest) in times.items()
    ]


def time_starts(folder: Path) -> list[list[str]]:
    cases, served = loan.cases(STARTS, "mixed"), folder / "served"
    with Engine(served) as engine:
        token = Users(engine).add("web", rights=["start"])
    with serving(served) as address, Engine(folder / "direct", loan.flow) as engine:

        def in_process(some: list[Case]) -> None:
            for case in some:
                engine.start(loan.flow, case, by="web")

        def over_http(some: list[Case]) -> None:
            client = Client(address, token)
            for case in some:
                client.call("/api/runs", {"flow": "loan", "case": case})

        def in_batches(some: list[Case]) -> None:
            client = Client(address, token)
            for first in range(0, len(some), BATCH):
                batch = some[first : first + BATCH]
                client.call("/api/runs/batch", {"flow": "loan", "cases": batch})

        def timed(start: Callable[[list[Case]], None], threads: int) -> Contender:
            def contend(_: Path) -> tuple[int, float]:
                with Stopwatch() as watch, ThreadPoolExecutor(threads) as pool:
                    list(pool.map(start, (cases[n::threads] for n in range(threads))))
                return len(cases), watch.seconds

            return contend

        contenders = {
            "Engine.start, in process": timed(in_process, 1),
            "POST /api/runs, 1 at a time": timed(over_http, 1),
            "POST /api/runs, 4 at a time": timed(over_http, 4),
            f"POST /api/runs/batch, {BATCH} cases in each": timed(in_batches, 1),
        }
        rates, _ = interleave(contenders, REPEATS)
    direct = next(iter(rates.values()))
    return [[name, f"{rate:,.0f}", f"{rate / direct:.2f}"] for name, rate in rates.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--store", type=Path, help="Keep the filled store here, to use it again.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="btd-bench-") as folder:
        store = options.store or Path(folder, "store")
        token, pages = fill(store, options.runs)
        with serving(store) as address:
            rows = time_pages(Client(address, token), pages)
        show(f"Pages at {options.runs:,} runs, in ms", ("page", "first", "median", "worst"), rows)
        show("Starting runs", ("how", "runs/s", "ratio"), time_starts(Path(folder)))


if __name__ == "__main__":
    main()
