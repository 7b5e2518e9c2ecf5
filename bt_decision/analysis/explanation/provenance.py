"""Where a signal or a judgement came from, and what its author said of it."""

from collections.abc import Iterator
from typing import Any

from bt_decision.analysis.explanation import wording
from bt_decision.core.node import Node
from bt_decision.core.values import Fields

# Prompts and responses are cut to this in a note. The entry's data has them whole or names them.
_LONGEST_NOTE = 400
_MOST_NOTES = 20


def source(node: Node, payload: Fields) -> str:
    """The function and its version, or how the values were combined; then the model, if any."""
    if "disagreement" in payload:
        method = node.spec.method or node.spec.fn.name
        spread = wording.value(payload["disagreement"])
        return f"{method} of {wording.value(payload['values'])}, disagreement {spread}"
    call = node.calls.get("fn")
    parts = [" ".join(filter(None, [call.spec.name, call.spec.version]))] if call else []
    if payload.get("model"):
        parts.append(f"model {payload['model']}")
    if payload.get("confidence") is not None:
        parts.append(f"confidence {wording.value(payload['confidence'])}")
    return ", ".join(parts)


def notes(payload: Fields) -> list[tuple[str, str]]:
    return list(_notes(payload))


def _notes(payload: Fields) -> Iterator[tuple[str, str]]:
    for field, label in (
        ("reasoning", "reasoning"),
        ("criteria", "criterion"),
        ("alternatives", "alternative"),
        ("candidates", "candidate"),
    ):
        given = payload.get(field) or ()
        yield from ((label, _described(one)) for one in given[:_MOST_NOTES])
        if len(given) > _MOST_NOTES:
            yield label, f"and {len(given) - _MOST_NOTES:,} more"
    for field in ("prompt", "response", "tokens"):
        if payload.get(field):
            yield field, wording.shortened(_described(payload[field]), _LONGEST_NOTE)


def _described(said: Any) -> str:
    if isinstance(said, dict) and "option" in said:
        sides = (("for", said["pros"]), ("against", said["cons"]))
        weighed = "; ".join(f"{side}: {', '.join(points)}" for side, points in sides if points)
        return f"{said['option']} ({weighed})" if weighed else str(said["option"])
    if isinstance(said, dict) and "confidence" in said:
        return f"{wording.value(said['value'])}, confidence {wording.value(said['confidence'])}"
    if isinstance(said, dict):
        return wording.fields(said)
    return said if isinstance(said, str) else wording.value(said)
