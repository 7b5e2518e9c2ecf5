"""Searching for garbage by the clock, while a file of cases is decided."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from time import monotonic

_SECONDS = 0.1
_FULL_EVERY = 100


@contextmanager
def timed_collection() -> Iterator[Callable[[], None]]:
    """Call what it yields between batches.

    Imports and batches make many objects and few cycles, so a search for every 700 objects is
    wasted. A higher count alone would not do: one cycle in a flow's function may hold megabytes.
    """
    searches, last = count(1), monotonic()

    def collect() -> None:
        nonlocal last
        if monotonic() - last > _SECONDS:
            gc.collect(1 if next(searches) % _FULL_EVERY else 2)
            last = monotonic()

    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield collect
    finally:
        gc.set_threshold(*usual)
