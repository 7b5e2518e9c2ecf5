"""Runs and waits as the API gives them, with no more than the sender may see."""

from typing import Any

from fastapi import Response

from bt_decision.core.state import RunState
from bt_decision.run import Run, Wait, digest_of_facts, facts_shown
from bt_decision.visualize.console import bodies, listing
from bt_decision.visualize.console.rendering import json_response
from bt_decision.visualize.console.sight import Sight

_LINE = list(bodies.RunLine.model_fields)
_OUTLINE = [name for name, field in bodies.Wait.model_fields.items() if field.is_required()]


def run_line(run: Run) -> dict[str, Any]:
    return {name: getattr(run, name) for name in _LINE}


def run_response(sight: Sight, run: Run) -> Response:
    run = sight.run(run)
    state = run.state
    data = run_line(run)
    # Each of a long list's gates is about the whole list, so only the first few come in full.
    waits = run.waits
    data["waits"] = [wait_data(sight, state, wait) for wait in waits[: listing.PAGE]]
    data["waits"] += map(_outline, waits[listing.PAGE :])
    if sight.user.may("read"):
        blackboard = _plain(state, state.board)
        data |= {"proposed": run.proposed, "error": run.error, "blackboard": blackboard}
    return json_response(data)


def wait_data(sight: Sight, state: RunState, wait: Wait) -> dict[str, Any]:
    data, found = _outline(wait), state.find_wait(wait.id)
    if found is None or not sight.shows(held := found[1]):
        return data
    if held.kind == "human":
        facts, form = facts_shown(state, held), state.program.at(held.slot).spec.form
        return data | {
            "facts": _plain(state, facts),
            "seen": digest_of_facts(state, facts),
            "form": form,
        }
    args = _plain(state, held.detail.get("args", {}))
    return data | {"args": args, "idempotency_key": wait.idempotency_key}


def _outline(wait: Wait) -> dict[str, Any]:
    return {name: getattr(wait, name) for name in _OUTLINE}


def _plain(state: RunState, values: dict[str, Any]) -> dict[str, Any]:
    return {key: state.plain(value) for key, value in values.items()}
