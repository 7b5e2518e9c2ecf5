"""A run's explanation: its entries, what it still waits for, and the verdict."""

from collections import Counter
from collections.abc import Callable, Iterator

from bt_decision.analysis.explanation import wording
from bt_decision.analysis.explanation.history import History
from bt_decision.analysis.explanation.model import Entry, Explanation
from bt_decision.analysis.explanation.narration import narrate
from bt_decision.analysis.explanation.story import label
from bt_decision.core.program import Program
from bt_decision.core.state import RunState
from bt_decision.core.ticking import describe_error
from bt_decision.core.times import to_datetime
from bt_decision.nodes.rule import APPLY
from bt_decision.run import Run, Wait


def explain(history: History) -> Explanation:
    state, told = history.state, narrate(history)
    program, waits = state.program, Run(state).waits
    entries = [*told.entries, *_waiting(state, waits)]
    decisive = _decisive(state.status, entries, told.decision)
    if decisive is not None:
        decisive.decisive = True
    completed = state.status == "completed"
    signatures = _signatures(state, entries) if completed else ""
    board = {key: state.plain(value) for key, value in state.board.items()}
    return Explanation(
        run_id=state.id,
        flow=program.name,
        version=program.version,
        status=state.status,
        outcome=state.outcome if completed else None,
        proposed=state.outcome,
        summary=_summary(state, waits, decisive, told.deciders) + signatures,
        decided_by=[answer.data["by"] for answer in told.deciders] if completed else [],
        decided_at=decisive.at if completed and decisive else None,
        started_at=to_datetime(state.started),
        as_of=history.as_of,
        erased=state.erased,
        inputs={key: value for key, value in board.items() if key in program.inputs},
        params={key: state.plain(value) for key, value in program.params.items()},
        values={key: value for key, value in board.items() if key not in program.inputs},
        entries=entries,
        not_reached=_not_reached(program, told.reached),
    )


def _not_reached(program: Program, reached: set[str]) -> list[str]:
    """The nodes that do something themselves, each by its path where its name is not enough."""
    named = [
        (node, label(node, ()))
        for node in program.nodes
        if not (node.branches and (node.is_stock or node.kind == "Step"))
    ]
    uses = Counter(name for _, name in named)
    return [name if uses[name] == 1 else n.path for n, name in named if n.path not in reached]


def _waiting(state: RunState, waits: list[Wait]) -> Iterator[Entry]:
    nodes = {node.path: node for node in state.program.nodes}
    for wait in waits:
        times = [("since", wait.opened_at), *([("due", wait.due)] if wait.due else [])]
        yield Entry(
            kind="waiting",
            text=f"{label(nodes[wait.path], wait.item)}: waiting",
            detail=f"for {wait.what}",
            notes=[(word, wording.instant(at)) for word, at in times],
            at=wait.opened_at,
            node=wait.node,
            path=wait.path,
            item=wait.item,
            result="waiting",
            data={"wait": wait.id, "kind": wait.kind, "due": wait.due and wait.due.isoformat()},
        )


def _decisive(status: str, entries: list[Entry], decision: Entry | None) -> Entry | None:
    if status == "completed":
        return decision
    if status == "waiting":
        return next((entry for entry in entries if entry.kind == "waiting"), None)
    stops: dict[str, Callable[[Entry], bool]] = {
        "error": lambda entry: entry.kind == "error",
        "cancelled": lambda entry: entry.kind == "cancellation",
        "failed": lambda entry: entry.result is not None,
    }
    return next(filter(stops[status], reversed(entries)), None)


def _summary(
    state: RunState, waits: list[Wait], decisive: Entry | None, deciders: list[Entry]
) -> str:
    at = f" at {wording.instant(decisive.at if decisive else to_datetime(state.now))}"
    match state.status:
        case "completed" if state.outcome is None:
            return f"completed with no outcome{at}"
        case "completed":
            return f"{state.outcome}{_decider(state, decisive, deciders)}{at}"
        case "waiting":
            more = f" and {len(waits) - 1:,} more" if len(waits) > 1 else ""
            proposed = f"; {state.outcome} is proposed" if state.outcome else ""
            return f"waiting{f' at {waits[0].node}' if waits else ''}{more}{proposed}"
        case "error":
            return f"error{at}, in {describe_error(state)}"
        case "cancelled" if decisive and "by" in decisive.data:
            return f"cancelled by {decisive.data['by']}{at}"
    return f"{state.status}{at}"


def _decider(state: RunState, decisive: Entry | None, deciders: list[Entry]) -> str:
    if decisive is None:
        return ""
    if deciders:
        return f", decided by {' and '.join(_person(state, answer) for answer in deciders)}"
    name = wording.quoted(decisive.node or "")
    if decisive.kind == "answer":
        return f", as {name} expired" if decisive.result == "expired" else f", decided at {name}"
    if decisive.kind == "decision":
        return ", decided automatically"
    return f", decided by {'the rule ' if decisive.kind == 'check' else ''}{name}"


def _signatures(state: RunState, entries: list[Entry]) -> str:
    """The people who let the outcome through, or settled an expired rule, without giving it."""
    gates = {node.path: node for node in state.program.nodes if node.kind == "SignOff"}
    people: dict[str, dict[str, None]] = {}
    for entry in entries:
        gate = gates.get(entry.path or "")
        stands = entry.kind == "answer" and not entry.superseded and "by" in entry.data
        if gate and stands and entry.result in gate.spec.passing:
            what = "signed off"
            if gate.above and gate.above.kind == "Rule":
                how = "applied" if entry.result == APPLY else "skipped"
                what = f"the expired rule {wording.quoted(gate.above.name)} {how}"
            people.setdefault(what, {})[_person(state, entry)] = None
    return "".join(f"; {what} by {wording.listed(who, len(who))}" for what, who in people.items())


def _person(state: RunState, answer: Entry) -> str:
    """With the roles that let them answer, rather than all that they hold."""
    gates = (node for node in state.program.nodes if node.path == answer.path)
    held = answer.data.get("roles", [])
    roles = [role for gate in gates for role in held if role in gate.spec.roles] or held
    return str(answer.data["by"]) + (f" ({', '.join(roles)})" if roles else "")
