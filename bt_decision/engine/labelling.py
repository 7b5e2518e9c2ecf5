"""Attaching true outcomes to runs, many to a commit."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from bt_decision.core.record import read_head, read_payload
from bt_decision.core.state import RunState
from bt_decision.core.step import step
from bt_decision.core.ticking import due_timer
from bt_decision.core.values import Fields
from bt_decision.engine.arguments import identifier
from bt_decision.engine.runner import Cause, Runner
from bt_decision.errors import BTError, ErasedRun, InvalidInput, UnknownRun, did_you_mean
from bt_decision.journal import Moved

BATCH = 1000


@dataclass
class Labelled:
    """How many labels were recorded, how many runs had theirs already, and why any was refused."""

    changed: int = 0
    unchanged: int = 0
    refused: dict[str, BTError] = field(default_factory=dict)


def label_each(
    runner: Runner, labels: Iterable[tuple[str, str | None]], signed: Fields
) -> Labelled:
    tally, remaining = Labelled(), iter(labels)
    while chunk := list(islice(remaining, BATCH)):
        while chunk:
            chunk = _label_batch(runner, chunk, signed, tally)
    return tally


def _label_batch(
    runner: Runner, chunk: list[tuple[str, str | None]], signed: Fields, tally: Labelled
) -> list[tuple[str, str | None]]:
    """Returns what must wait for another commit: a run's second label, or all after a lost race."""
    commit, now = runner.new_commit(), runner.now()
    seen, later, taken = set(), [], []
    for run_id, label in chunk:
        try:
            run_id = identifier(run_id, "A run's id")
            if run_id in seen:
                later.append((run_id, label))
                continue
            seen.add(run_id)
            run = runner.load(run_id)
            prepare = partial(_cause, runner, {"label": label, **signed})
            if (cause := prepare(run)) is None:
                tally.unchanged += 1
            elif due_timer(run, now):  # What is due happens first, and may have effects.
                runner.apply(run_id, prepare, run)
                tally.changed += 1
            else:
                step(run, *cause, now)
                commit.add(run, "label", run.status == "error")
                taken.append((run_id, label))
        except (InvalidInput, UnknownRun, ErasedRun) as error:
            tally.refused[str(run_id)] = error
    if taken:
        try:
            runner.commit(commit)
        except Moved:
            return taken + later
    tally.changed += len(taken)
    return later


def _cause(runner: Runner, given: Fields, run: RunState) -> Cause | None:
    label, outcomes = given["label"], run.program.outcomes
    if run.erased:
        raise ErasedRun(f'Run "{run.id}" has been erased, and takes no label.')
    if label is not None and (type(label) is not str or label not in outcomes):
        raise InvalidInput(
            f'Run "{run.id}" cannot be labelled "{label!s:.60}". A label is the outcome that would '
            f"have been right, one of: {', '.join(outcomes) or 'none'}."
            f"{did_you_mean(str(label)[:60], outcomes)}"
        )
    return None if label == _label_of(runner, run) else ("label", given)


def _label_of(runner: Runner, run: RunState) -> str | None:
    for earlier in reversed(runner.journal.steps(run.id)):
        if earlier.payload and read_head(earlier.head).cause == "label":
            label: str | None = read_payload(earlier.payload).events[0]["label"]
            return label
    return None
