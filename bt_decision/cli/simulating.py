"""The rows that go into `btd simulate`, and those that come out of it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bt_decision.cli.labels import Meanings
from bt_decision.cli.out_file import check_out
from bt_decision.cli.output import print_note, safe

if TYPE_CHECKING:
    from bt_decision.analysis.simulation.virtual import Ending

_OUT_COLUMNS = ("id", "status", "outcome", "reviews", "seconds", "waiting_at", "error")
_BAD_ROWS_SHOWN = 20


class Rows:
    """Reports bad rows and passes the others on, with their labels as outcomes."""

    def __init__(self, path: Path | None, label: str, meanings: Meanings) -> None:
        self.path, self.label, self.meanings, self.bad = path, label, meanings, 0

    def good(self, rows: Iterable[Any]) -> Iterator[Any]:
        from bt_decision.cases import BadRow

        for row in rows:
            if type(row) is BadRow:
                self.bad += 1
                if self.bad <= _BAD_ROWS_SHOWN:
                    print_note(safe(f"{self.path}: {row}"))
            elif self.meanings and (cell := row.kept.get(self.label)):
                yield row._replace(kept={self.label: self.meanings.of(cell)})
            else:
                yield row


def counting(cases: Iterable[Any], done: Callable[[float], None]) -> Iterator[Any]:
    for number, case in enumerate(cases):
        if number < 256 or not number % 256:
            done(number)
        yield case


@contextmanager
def writing_endings(out: Path, cases: Path | None) -> Iterator[Callable[[str, "Ending"], None]]:
    from bt_decision.cases import write_csv

    def write(case_id: str, end: "Ending") -> None:
        waiting, seconds = "; ".join(end.waiting_at), end.took.total_seconds()
        writer.write([case_id, end.status, end.outcome, end.reviews, seconds, waiting, end.error])

    check_out(out, cases, _OUT_COLUMNS)
    with write_csv(out, _OUT_COLUMNS) as writer:
        yield write
