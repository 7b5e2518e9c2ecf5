"""The versions of a flow, each with its reason and what it changed."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from bt_decision.analysis.diff import FlowDiff, diff_flows
from bt_decision.analysis.memory.queries import query
from bt_decision.flow import Change, Flow
from bt_decision.ledger import Ledger

_PARTS = ("background", "impact", "alternatives")


@dataclass(frozen=True)
class Version:
    """`diff` is against the version first used before it. `unexplained` names each part of its
    reason that is empty; the first version of a flow changes nothing, and needs no reason."""

    flow: str
    version: str
    first_used: datetime
    runs: int
    reason: dict[str, str]
    by: str | None
    diff: FlowDiff | None
    unexplained: tuple[str, ...]


def versions_of(ledger: Ledger, load: Callable[[str], Flow], name: str | None) -> list[Version]:
    """Newest first."""
    previous: dict[str, Flow] = {}
    versions = []
    for version, flow_name, first_used, runs in ledger.sql(query("versions")).fetchall():
        if name not in (None, flow_name):
            continue
        flow, before = load(version), previous.get(flow_name)
        change = flow.change or Change()
        # A reason left in the code from last time says nothing about this change.
        is_old = before is not None and before.change == flow.change
        reason = {part: getattr(change, part).strip() for part in _PARTS if not is_old}
        reason = {part: text for part, text in reason.items() if text}
        diff = diff_flows(before, flow) if before else None
        unexplained = tuple(part for part in _PARTS if before and part not in reason)
        by = None if is_old else change.by
        versions.append(
            Version(flow_name, version, first_used, runs, reason, by, diff, unexplained)
        )
        previous[flow_name] = flow
    return versions[::-1]
