"""A decision's reasons, as a commit message or as the description of a pull request."""

from collections.abc import Iterator
from textwrap import fill
from typing import TYPE_CHECKING

from bt_decision.analysis.explanation import phrases
from bt_decision.analysis.explanation.markdown import escaped
from bt_decision.analysis.explanation.wording import shortened
from bt_decision.words import visible

if TYPE_CHECKING:
    from bt_decision.analysis.explanation.model import Entry, Explanation

_WIDTH = 72
_REASONS = frozenset({"decision", "answer", "judgement"})


def commit_message(told: "Explanation", subject: str | None) -> str:
    subject = subject or f"{told.flow}: {told.outcome or told.status} {told.run_id}"
    paragraphs = [shortened(visible(subject), _WIDTH), _filled(_verdict(told), "", "  ")]
    for title, points in _sections(told):
        paragraphs.append("\n".join([f"{title}:", *(_filled(p, "- ", "  ") for p in points)]))
    trailers = [f"Run: {told.run_id}", f"Flow: {phrases.origin(told)}"]
    trailers += [f"Decided-by: {name}" for name in told.decided_by]
    return "\n\n".join([*paragraphs, "\n".join(map(visible, trailers))])


def pull_request(told: "Explanation") -> str:
    parts = ["## Decision", escaped(_verdict(told))]
    for title, points in _sections(told):
        parts += [f"## {title}", "\n".join(f"- {escaped(point)}" for point in points)]
    return "\n\n".join([*parts, escaped(f"Flow {phrases.origin(told)}.")])


def _verdict(told: "Explanation") -> str:
    return "; ".join([f"Run {told.run_id}: {told.summary}", *phrases.caveats(told)]) + "."


def _sections(told: "Explanation") -> Iterator[tuple[str, list[str]]]:
    """The case's own fields are left out: a repository's history cannot be erased."""
    entries = [entry for entry in told.entries if not entry.superseded]
    reasons = [e for e in entries if e.decisive or (e.kind in _REASONS and e.detail)]
    tests = [e for e in entries if e.kind in ("check", "boundary") and not e.decisive]
    sections = {
        "Why": [*map(_point, reasons), *_noted(entries, "why")],
        "Criteria": [*_noted(entries, "criterion"), *map(_point, tests)],
        "Evidence": [_point(entry) for entry in entries if entry.kind == "signal"],
        "Alternatives": _noted(entries, "alternative"),
        "Impact": [entry.text for entry in entries if entry.kind == "action"],
    }
    return ((title, points) for title, points in sections.items() if points)


def _point(entry: "Entry") -> str:
    return f"{entry.text} — {entry.detail}" if entry.detail else entry.text


def _noted(entries: "list[Entry]", wanted: str) -> list[str]:
    return [f"{e.node}: {note}" for e in entries for label, note in e.notes if label == wanted]


def _filled(words: str, first: str, rest: str) -> str:
    """Every line is indented or begins with our words, so none is a comment or a trailer to git."""
    return fill(
        visible(words),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
