"""Filling a store with a ready-made tree's generated cases, and playing the world around them."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from types import ModuleType

from bt_decision import BTError, Engine, Wait, Worker
from bt_decision.errors import InvalidInput, NoStore

HISTORY = timedelta(days=60)
PEOPLE = ("ana", "ben", "chi", "dev", "eli")
_THINKING = timedelta(hours=2)
_ROUNDS = 200

Play = Callable[[Engine, Wait], object]


def play_first_option(engine: Engine, wait: Wait) -> None:
    """For a tree without `play`. A gate that needs more, such as a form, stays open."""
    for person in (wait.reviewers or PEOPLE) if wait.kind == "human" else ():
        if is_open(engine, wait):
            with suppress(BTError):
                engine.answer(wait.id, wait.options[0], person, wait.roles, "Looks right")


def player(tree: ModuleType) -> Play:
    play: Play = getattr(tree, "play", play_first_option)
    return play


def is_open(engine: Engine, wait: Wait) -> bool:
    return any(other.id == wait.id for other in engine.get(wait.run_id).waits)


def fill_store(tree: ModuleType, store: str, cases: int, seed: int = 0) -> list[str]:
    """Make a new store. Most cases began weeks ago and are played out; the last fifth began now.

    Returns the ids of that fifth, whose gates are still open.
    """
    with suppress(NoStore):
        Engine(store, create=False).close()
        raise InvalidInput("The demo needs a store of its own. Give --store a new folder.")
    today = datetime.now(UTC)
    now = today - HISTORY
    ids = (f"{tree.flow.name[0].upper()}-{number}" for number in count(1))
    numbered = list(zip(ids, tree.cases(cases, seed), strict=False))
    recent = cases * 4 // 5
    with Engine(store, tree.flow, clock=lambda: now) as engine:
        play, handed = player(tree), set[str]()
        _start(engine, tree, numbered[:recent])
        for _ in range(_ROUNDS):
            if _play_services(engine, play, handed):
                continue
            waits = engine.waits()
            wakes = (engine.get(run_id).wakes_at for run_id in {wait.run_id for wait in waits})
            next_timer = min(filter(None, wakes), default=today)
            if gates := [wait for wait in waits if wait.id not in handed]:
                now += max(min(_THINKING, (min(next_timer, today) - now) / 2), timedelta(0))
                _hand_over(engine, play, gates, handed)
            elif now < next_timer < today:
                now = next_timer
            else:
                break
        now = today
        _start(engine, tree, numbered[recent:])
        for _ in range(_ROUNDS):
            if not _play_services(engine, play, handed):
                break
    return [run_id for run_id, _ in numbered[recent:]]


def _start(engine: Engine, tree: ModuleType, cases: list[tuple[str, dict[str, object]]]) -> None:
    for started in engine.start_each(tree.flow, cases):
        if started.error:
            raise started.error


def _play_services(engine: Engine, play: Play, handed: set[str]) -> bool:
    """Everything but people. Returns whether there was anything to play."""
    Worker(engine, "demo-worker", tasks=1).run(until_idle=True)
    fresh = [wait for wait in engine.waits() if wait.kind != "human" and wait.id not in handed]
    _hand_over(engine, play, fresh, handed)
    return bool(fresh)


def _hand_over(engine: Engine, play: Play, waits: list[Wait], handed: set[str]) -> None:
    for wait in waits:
        handed.add(wait.id)
        if is_open(engine, wait):
            play(engine, wait)
