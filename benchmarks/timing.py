"""Timing several contenders in turn, so that the machine's moods fall on all of them alike."""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

# Given an empty folder, does its work and returns how many cases it did and in how many seconds.
Contender = Callable[[Path], tuple[int, float]]


class Stopwatch:
    def __enter__(self) -> "Stopwatch":
        self._began = time.perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        self.seconds = time.perf_counter() - self._began


def interleave(
    contenders: Mapping[str, Contender], rounds: int
) -> tuple[dict[str, float], dict[str, float]]:
    """Each contender's median rate per second, and the bytes that it left on disk per case."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    sizes = {}
    for _ in range(rounds):
        for name, contender in contenders.items():
            with tempfile.TemporaryDirectory(prefix="btd-bench-") as folder:
                count, seconds = contender(Path(folder))
                rates[name].append(count / seconds)
                stored = (path for path in Path(folder).rglob("*") if path.suffix != ".csv")
                sizes[name] = sum(path.stat().st_size for path in stored if path.is_file()) / count
    return {name: statistics.median(samples) for name, samples in rates.items()}, sizes


def show(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(*header, title=title, title_justify="left", box=None)
    for row in rows:
        table.add_row(*row)
    Console(width=140).print(table, "")
