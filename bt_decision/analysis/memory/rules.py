"""Each rule with its reasons, its use and its age, and all of them as a MEMORY.md page."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Literal

from bt_decision.analysis.explanation.markdown import escaped
from bt_decision.analysis.memory.queries import query
from bt_decision.flow import Flow
from bt_decision.ledger import Ledger
from bt_decision.nodes import Rule

Status = Literal["current", "expiring", "expired"]


@dataclass(frozen=True)
class Feedback:
    run_id: str
    at: datetime
    by: str
    text: str


@dataclass(frozen=True)
class RuleUse:
    """`hits` counts the runs that it matched, `overrides` those where a person then decided
    otherwise. Both go by the rule's name, over all versions of the flow."""

    flow: str
    name: str
    when: str
    outcome: str
    why: str | None
    how: str | None
    owner: str | None
    valid_until: str | None
    status: Status
    hits: int
    overrides: int
    last_hit: datetime | None
    feedback: tuple[Feedback, ...]


def rule_uses(ledger: Ledger, flows: Iterable[Flow], now: int, soon: int) -> list[RuleUse]:
    counts = {(row[0], row[1]): row[2:] for row in ledger.sql(query("rules")).fetchall()}
    feedback = defaultdict(list)
    for flow_name, name, *given in ledger.sql(query("feedback")).fetchall():
        feedback[flow_name, name].append(Feedback(*given))
    uses = []
    for flow in flows:
        for rule in (node for node in flow.program.nodes if isinstance(node, Rule)):
            spec = rule.spec
            hits, last_hit, overrides = counts.get((flow.name, rule.name), (0, None, 0))
            uses.append(
                RuleUse(
                    flow=flow.name,
                    name=rule.name,
                    when=spec.when,
                    outcome=spec.outcome,
                    why=spec.why,
                    how=spec.how,
                    owner=spec.owner,
                    valid_until=spec.valid_until,
                    status=_status(rule.last_valid, now, soon),
                    hits=hits,
                    overrides=overrides,
                    last_hit=last_hit,
                    feedback=tuple(feedback[flow.name, rule.name]),
                )
            )
    return uses


def _status(last_valid: int | None, now: int, soon: int) -> Status:
    if last_valid is None or last_valid > now + soon:
        return "current"
    return "expiring" if last_valid >= now else "expired"


def memory_page(uses: Sequence[RuleUse]) -> str:
    """Markdown for people and agents to read. Within a flow, the most used rule comes first."""
    lines = ["<!-- Written by `btd rules`. Edit the flows, not this file. -->", "# Rules"]
    for flow, rules in groupby(uses, lambda use: use.flow):
        lines += ["", f"## {escaped(flow)}"]
        for use in sorted(rules, key=lambda use: -use.hits):
            last = f", last on {use.last_hit:%Y-%m-%d}" if use.last_hit else ""
            warning = "" if use.status == "current" else f" ({use.status})"
            facts = {
                "Rule": f"{use.outcome} when {use.when}",
                "Why": use.why or "not recorded",
                "How to apply": use.how,
                "Owner": use.owner,
                "Valid until": use.valid_until and use.valid_until + warning,
                "Use": f"matched {use.hits:,}, overridden {use.overrides:,}{last}",
            }
            lines += ["", f"### {escaped(use.name)}{warning}", ""]
            lines += [f"- **{label}:** {escaped(text)}" for label, text in facts.items() if text]
            for one in use.feedback:
                said = f"{one.text} ({one.by}, {one.at:%Y-%m-%d}, run {one.run_id})"
                lines.append(f"- **Feedback:** {escaped(said)}")
    return "\n".join(lines) + "\n"
