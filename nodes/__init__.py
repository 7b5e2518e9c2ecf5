"""The nodes of a decision tree. Each is a py_trees behaviour; docs/nodes.md describes them."""

from bt_decision.nodes.action import Action
from bt_decision.nodes.aggregate import Aggregate
from bt_decision.nodes.assignment import Escalation
from bt_decision.nodes.async_action import AsyncAction
from bt_decision.nodes.at_least import AtLeast, First
from bt_decision.nodes.boundary import Boundary
from bt_decision.nodes.composites import parallel, selector, sequence
from bt_decision.nodes.condition import Condition
from bt_decision.nodes.deadline import Deadline
from bt_decision.nodes.decide import Decide
from bt_decision.nodes.findings import Alternative, Candidate, Finding, Judgement
from bt_decision.nodes.for_each import ForEach
from bt_decision.nodes.gate import HumanGate, SignOff
from bt_decision.nodes.judge import Director, Judge, Skill
from bt_decision.nodes.plan import Plan, Step
from bt_decision.nodes.retry import Retry
from bt_decision.nodes.rule import Rule
from bt_decision.nodes.signal import Signal
from bt_decision.nodes.sleep import Sleep
from bt_decision.nodes.subtree import Subtree
from bt_decision.nodes.wait_event import WaitEvent

__all__ = [
    "Action",
    "Aggregate",
    "Alternative",
    "AsyncAction",
    "AtLeast",
    "Boundary",
    "Candidate",
    "Condition",
    "Deadline",
    "Decide",
    "Director",
    "Escalation",
    "Finding",
    "First",
    "ForEach",
    "HumanGate",
    "Judge",
    "Judgement",
    "Plan",
    "Retry",
    "Rule",
    "SignOff",
    "Signal",
    "Skill",
    "Sleep",
    "Step",
    "Subtree",
    "WaitEvent",
    "parallel",
    "selector",
    "sequence",
]
