"""A clean stop on Ctrl-C and SIGTERM, for commands that work for long."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread, current_thread, main_thread
from time import monotonic

from bt_decision.cli.output import print_note

# `timeout` and other wrappers deliver one request twice.
_ECHO_SECONDS = 1.0


@dataclass
class Stop:
    requested: bool = False
    at: float = 0.0


@contextmanager
def clean_stop(on_stop: Callable[[], None] = lambda: None) -> Iterator[Stop]:
    """The first signal asks for a stop. A later one raises KeyboardInterrupt, and a third kills."""
    stop = Stop()
    if current_thread() is not main_thread():
        yield stop
        return
    # A handler may interrupt code that holds any lock, so a thread of its own does the telling.
    requests: SimpleQueue[bool] = SimpleQueue()

    def tell() -> None:
        if requests.get():
            on_stop()
            print_note("Stopping once the work in hand is recorded. Interrupt again to stop now.")

    def handle(number: int, frame: object) -> None:
        if not stop.requested:
            stop.requested, stop.at = True, monotonic()
            requests.put(True)
        elif monotonic() - stop.at > _ECHO_SECONDS:
            for other in before:
                signal.signal(other, signal.SIG_DFL)
            raise KeyboardInterrupt

    teller = Thread(target=tell, name="btd-stop", daemon=True)
    teller.start()
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        requests.put(False)
        teller.join()
