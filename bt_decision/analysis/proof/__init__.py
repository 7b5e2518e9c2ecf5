"""What can be known about a flow before it runs: findings, and proofs over every path."""

from bt_decision.analysis.proof.budget import DEFAULT_BUDGET
from bt_decision.analysis.proof.checking import Findings, Problem, check
from bt_decision.analysis.proof.counterexample import Counterexample
from bt_decision.analysis.proof.proving import Proof, enforce, prove, prove_all

__all__ = [
    "DEFAULT_BUDGET",
    "Counterexample",
    "Findings",
    "Problem",
    "Proof",
    "check",
    "enforce",
    "prove",
    "prove_all",
]
