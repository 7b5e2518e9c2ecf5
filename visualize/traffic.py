"""Traffic: how many runs reached each node, and how they left it."""

from collections.abc import Mapping
from importlib.resources import files
from typing import TYPE_CHECKING

from bt_decision.core import events
from bt_decision.core.program import Program
from bt_decision.errors import InvalidInput, did_you_mean
from bt_decision.flow import Flow
from bt_decision.visualize.outline import Box
from bt_decision.visualize.standing import Standing, word_for

if TYPE_CHECKING:
    from bt_decision.engine import Engine

# By node path: {"reached": 1000, "succeeded": 120, "failed": 870, "waiting": 10}. Absent means 0.
Traffic = Mapping[str, Mapping[str, int]]
_ENDINGS = {
    events.NODE_SUCCEEDED: "succeeded",
    events.NODE_FAILED: "failed",
    events.NODE_WAITING: "waiting",
}
# Their endings only repeat their children's.
_SILENT = ("Sequence", "Selector", "Parallel", "Subtree", "Boundary")


def ledger_traffic(engine: "Engine", flow: Flow) -> dict[str, dict[str, int]]:
    """The traffic of this version of a flow. A migrated run counts under each that it was on."""
    query = files(__package__).joinpath("traffic.sql").read_text(encoding="utf-8")
    traffic: dict[str, dict[str, int]] = {}
    for number, code, runs in sorted(engine.sql(query, [flow.version]).fetchall()):
        path = flow.program.nodes[number].path
        counts = traffic.setdefault(path, dict.fromkeys(("reached", *_ENDINGS.values()), 0))
        counts["reached"] += runs
        if code in _ENDINGS:
            counts[_ENDINGS[code]] += runs
    return traffic


def check_traffic(program: Program, traffic: Traffic) -> None:
    paths = {node.path for node in program.nodes}
    for path, counts in traffic.items():
        if path not in paths:
            raise InvalidInput(
                f'The traffic is not of this version of "{program.name}", which has no node with '
                f'the path "{path}".{did_you_mean(str(path), paths)}'
            )
        is_mapping = isinstance(counts, Mapping) and "reached" in counts
        if not is_mapping or not all(isinstance(n, int) and n >= 0 for n in counts.values()):
            raise InvalidInput(
                f'The traffic of "{path}" must be counts such as {{"reached": 9, "failed": 2}}, '
                f"not {counts!r:.60}."
            )


def busiest(traffic: Traffic) -> int:
    return max((counts["reached"] for counts in traffic.values()), default=0)


def traffic_standing(box: Box, traffic: Traffic, most: int) -> Standing:
    members = [traffic[path] for path in box.row or [box.path] if path in traffic]
    reached = max((counts["reached"] for counts in members), default=0)
    if not reached:
        return Standing("unreached", runs=0)
    endings = {ending: members[0].get(ending, 0) for ending in _ENDINGS.values()}
    endings["cut short"] = members[0]["reached"] - sum(endings.values())  # withdrawn, or by a fault
    is_test = box.kind in ("Condition", "Rule")
    is_silent = box.row or (box.kind in _SILENT and box.children)
    if is_silent or (endings["succeeded"] == reached and not is_test):
        endings = {}
    word = " · ".join(f"{n:,} {word_for(box.kind, end)}" for end, n in endings.items() if n > 0)
    return Standing("plain", word, runs=reached, share=reached / most)
