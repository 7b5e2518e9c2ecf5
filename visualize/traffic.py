"""Traffic: how many runs reached each node, and how they left it."""

from collections.abc import Mapping
from importlib.resources import files
from typing import TYPE_CHECKING

from bt_decision.core.program import Program
from bt_decision.errors import InvalidInput, did_you_mean
from bt_decision.flow import Flow
from bt_decision.visualize.outline import Box
from bt_decision.visualize.standing import Standing, word_for

if TYPE_CHECKING:
    from bt_decision.engine import Engine

# By node path: {"reached": 1000, "succeeded": 120, "failed": 870, "waiting": 10}. Absent means 0.
Traffic = Mapping[str, Mapping[str, int]]
_ENDINGS = ("succeeded", "failed", "waiting")
# Their endings only repeat their children's.
_SILENT = ("Sequence", "Selector", "Parallel", "Subtree", "Boundary")


def ledger_traffic(engine: "Engine", flow: Flow) -> dict[str, dict[str, int]]:
    """The traffic of the runs that are on this version of a flow."""
    query = files(__package__).joinpath("traffic.sql").read_text(encoding="utf-8")
    paths = {node.path for node in flow.program.nodes}
    return {
        path: dict(zip(("reached", *_ENDINGS), counts, strict=True))
        for path, *counts in engine.sql(query, [flow.version]).fetchall()
        if path in paths  # A migrated run has also been through another version's nodes.
    }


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
    endings = {ending: members[0].get(ending, 0) for ending in _ENDINGS}
    is_test = box.kind in ("Condition", "Rule")
    is_silent = box.row or (box.kind in _SILENT and box.children)
    if is_silent or (endings["succeeded"] == reached and not is_test):
        endings = {}
    word = " · ".join(f"{n:,} {word_for(box.kind, end)}" for end, n in endings.items() if n)
    return Standing("plain", word, runs=reached, share=reached / most)
