"""Two runs field by field, and the place where their paths part."""

from typing import Any

from bt_decision.analysis.explanation import wording
from bt_decision.analysis.explanation.explaining import explain
from bt_decision.analysis.explanation.history import History, Place
from bt_decision.analysis.explanation.model import Comparison, Difference, Entry, Explanation
from bt_decision.core.values import Frozen

_WORDED = frozenset({"answer", "judgement", "leaf", "plan"})


def compare(one: History, other: History) -> Comparison:
    a, b = explain(one), explain(other)
    ours, theirs = _fields(one, a), _fields(other, b)
    differences, same = [], []
    for section, name in {**ours, **theirs}:
        if section in ("input", "value") and (a.erased or b.erased):
            continue
        x, y = ours.get((section, name)), theirs.get((section, name))
        values = one.thaw(x), other.thaw(y)
        if values[0] == values[1]:
            same.append(name)
        else:
            plain = one.state.plain(x), other.state.plain(y)
            differences.append(Difference(section, name, *plain, wording.apart(*values)))
    return Comparison(a=a, b=b, differences=differences, same=same, parting=_parting(a, b))


def _fields(history: History, told: Explanation) -> dict[tuple[str, str], Frozen]:
    program = history.state.program
    run: dict[str, Any] = {
        "flow": told.flow,
        "version": told.version[:8],
        "status": told.status,
        "outcome": told.outcome,
    }
    return {
        **{("run", name): value for name, value in run.items()},
        **{("param", name): value for name, value in program.params.items()},
        **{
            ("input" if key in program.inputs else "value", key): value
            for key, value in history.state.board.items()
        },
    }


def _path(told: Explanation) -> dict[Place, Entry]:
    """How each node last went. Order is left aside, since parallel work ends in any order."""
    return {(e.path, e.item): e for e in told.entries if e.result and not e.superseded}


def _parting(a: Explanation, b: Explanation) -> tuple[Entry | None, Entry | None] | None:
    ours, theirs = _path(a), _path(b)
    only_theirs = next((entry for place, entry in theirs.items() if place not in ours), None)
    places = list(theirs)
    for position, (place, entry) in enumerate(ours.items()):
        if place not in theirs:
            return entry, only_theirs
        # Erasure takes away the words of an answer or a judgement. Then only what follows can tell.
        is_known = entry.kind not in _WORDED or bool(entry.data and theirs[place].data)
        is_known = is_known or entry.kind != theirs[place].kind or a.outcome != b.outcome
        if is_known and entry.result != theirs[place].result:
            if only_theirs and places.index((only_theirs.path, only_theirs.item)) <= position:
                return None, only_theirs
            return entry, theirs[place]
    return (None, only_theirs) if only_theirs else None
