"""Batches shared among forked processes, where that pays. Results come back in order."""

import multiprocessing
import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain
from time import perf_counter
from typing import Any, TypeVar

from bt_decision.analysis.simulation.batches import Batch, Window
from bt_decision.errors import InvalidInput

Result = TypeVar("Result")

# Starting processes costs about this much, so shorter jobs stay in this one.
_WORTH_FORKING = 0.1
# Sending a case to a process costs a few microseconds, unless it is there already.
_WORTH_SENDING = 15e-6
# Reading an inherited case copies its page of memory, which can cost as much as deciding it.
_COPYING = 1.5e-6
_inherited: list[Any] = []


def worker_count(workers: int | None) -> int:
    if workers is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if type(workers) is not int or not 1 <= workers <= 1024:
        raise InvalidInput(f"workers must be 1 to 1,024, or None for all cores, not {workers!r}.")
    return workers


def share(
    work: Callable[[Batch], Result], batches: Iterable[Batch], workers: int
) -> Iterator[Result]:
    remaining, spent = iter(batches), 0.0
    for batch in remaining:
        began = perf_counter()
        result = work(batch)
        took = perf_counter() - began
        yield result
        spent += took
        is_window = isinstance(batch.cases, Window)
        each = took / len(batch.ids)
        is_quicker = (each + _COPYING) / workers < each * 2 / 3
        pays = spent > _WORTH_FORKING and (is_quicker if is_window else each > _WORTH_SENDING)
        # A fork copies no other thread, and would keep for ever any lock that one of them holds.
        can_fork = (
            threading.active_count() == 1 and "fork" in multiprocessing.get_all_start_methods()
        )
        if workers > 1 and pays and can_fork and (following := next(remaining, None)):
            source = batch.cases.source if isinstance(batch.cases, Window) else None
            rest = chain([following], remaining)
            can_send = is_window or _can_pickle(following)
            yield from _forked(work, rest, workers, source) if can_send else map(work, rest)


def _can_pickle(batch: Batch) -> bool:
    """Instances of a model that was made at run time cannot be sent."""
    try:
        pickle.dumps(batch)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def _forked(
    work: Callable[[Batch], Result], batches: Iterable[Batch], workers: int, source: Any
) -> Iterator[Result]:
    context = multiprocessing.get_context("fork")
    pending: deque[Future[Result]] = deque()
    pool = ProcessPoolExecutor(workers, context, _inherit, (work, source))
    try:
        for batch in batches:
            span = batch.cases.span if isinstance(batch.cases, Window) else None
            pending.append(pool.submit(_work, batch._replace(cases=()) if span else batch, span))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _inherit(work: Any, source: Any) -> None:
    _inherited[:] = work, source


def _work(batch: Batch, span: slice | None) -> Any:
    work, source = _inherited
    return work(batch._replace(cases=source[span]) if span else batch)
