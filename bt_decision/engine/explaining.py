"""The calls that say why a run went as it did."""

from datetime import datetime
from itertools import takewhile
from typing import TYPE_CHECKING

from bt_decision.core.record import read_head
from bt_decision.core.times import to_iso, to_micros
from bt_decision.engine.store import Store
from bt_decision.errors import InvalidInput

if TYPE_CHECKING:
    from bt_decision.analysis.explanation import Comparison, Explanation, History


class Explaining(Store):
    def explain(self, run_id: str, at: datetime | str | None = None) -> "Explanation":
        """Why a run went as it did or, with `at`, how it stood at that instant."""
        from bt_decision.analysis.explanation import explain

        return explain(self.past(run_id, at))

    def compare(self, a: str, b: str) -> "Comparison":
        """Two runs field by field, and where their paths part."""
        from bt_decision.analysis.explanation import compare

        return compare(self.past(a), self.past(b))

    def past(self, run_id: str, at: datetime | str | None = None) -> "History":
        """A run's steps up to `at`, each with its flow version: all that an explanation needs."""
        from bt_decision.analysis.explanation import History

        runner = self._runner
        run = runner.load(run_id)
        run_id, started = run.id, run.started
        steps, as_of = self._journal.steps(run_id), _instant(at)
        if as_of is not None:
            last = to_micros(as_of)
            steps = list(takewhile(lambda step: read_head(step.head).at <= last, steps))
            if not steps:
                raise InvalidInput(
                    f'Run "{run_id}" did not exist at {to_iso(last)}. '
                    f"It started at {to_iso(started)}."
                )
        programs = [runner.catalog.version(read_head(step.head).version).program for step in steps]
        return History(list(zip(steps, programs, strict=True)), runner.loader.restore(steps), as_of)


def _instant(at: datetime | str | None) -> datetime | None:
    if not isinstance(at, str):
        return at
    try:
        instant = datetime.fromisoformat(at.strip().replace(" UTC", "Z"))
    except ValueError:
        instant = None
    if instant is None or instant.tzinfo is None:
        raise InvalidInput(
            f'"{at:.60}" is not a time with its zone. '
            'Write it as "2027-01-05 09:14 UTC" or "2027-01-05T18:14+09:00".'
        )
    return instant
