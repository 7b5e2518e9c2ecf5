"""Explanations and comparisons as data. Their text is raw: each renderer escapes it its own way."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from bt_decision.analysis.explanation import html, markdown, rationale, text
from bt_decision.core.values import Fields


class Check(Struct, frozen=True):
    """One term of an expression, as it stood: `risk 0.51 < reject_at 0.7`.

    `test` is the term as the flow has it. It `counts` if it pointed the way that the whole went.
    """

    test: str
    holds: bool
    counts: bool
    text: str


class Entry(Struct, kw_only=True):
    """One thing that happened: `text` says what, and `detail` on what grounds.

    `result` is the way that its node went, for the kinds that choose a path. `notes` are further
    labelled lines, and `data` is the event's payload. A correction leaves entries `superseded`.
    """

    kind: str
    text: str
    detail: str = ""
    at: datetime
    node: str | None = None
    path: str | None = None
    item: tuple[int, ...] = ()
    result: str | None = None
    checks: list[Check] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)
    data: Fields = field(default_factory=dict)
    decisive: bool = False
    superseded: bool = False


class _Report(Struct):
    def to_dict(self) -> dict[str, Any]:
        """Ordinary JSON data."""
        data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return data

    def json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()


class Explanation(_Report, kw_only=True):
    """`summary` is the verdict in one line. `inputs` and `values` are as they last stood."""

    run_id: str
    flow: str
    version: str
    status: str
    outcome: str | None
    proposed: str | None
    summary: str
    decided_by: list[str]
    decided_at: datetime | None
    started_at: datetime
    as_of: datetime | None
    erased: bool
    inputs: Fields
    params: Fields
    values: Fields
    entries: list[Entry]
    not_reached: list[str]

    @property
    def decisive(self) -> Entry | None:
        """What gave the outcome or, for a run that has not completed, what stopped it."""
        return next((entry for entry in self.entries if entry.decisive), None)

    def __str__(self) -> str:
        return text.explanation(self)

    __repr__ = __str__

    def markdown(self) -> str:
        return markdown.explanation(self)

    def html(self) -> str:
        """A fragment that needs no style sheet."""
        return html.explanation(self)

    _repr_html_ = html

    def commit_message(self, subject: str | None = None) -> str:
        return rationale.commit_message(self, subject)

    def pull_request(self) -> str:
        """The rationale for a pull request, in Markdown."""
        return rationale.pull_request(self)


class Difference(Struct, frozen=True):
    """`section` is run, input, param or value. `shown` has `a` and `b` as people read them."""

    section: str
    name: str
    a: Any
    b: Any
    shown: tuple[str, str]


class Comparison(_Report, kw_only=True):
    """`parting` holds each run's entry where their paths part, and is None if they never do."""

    a: Explanation
    b: Explanation
    differences: list[Difference]
    same: list[str]
    parting: tuple[Entry | None, Entry | None] | None

    def __str__(self) -> str:
        return text.comparison(self)

    __repr__ = __str__

    def markdown(self) -> str:
        return markdown.comparison(self)

    def html(self) -> str:
        return html.comparison(self)

    _repr_html_ = html
