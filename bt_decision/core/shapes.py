"""Tree shapes that would quietly turn waiting, or a boundary, into something else."""

from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.errors import FlowError


def refuse_unsafe(program: Program) -> None:
    for node in program.nodes:
        with program.blaming(node):
            if node.kind in ("RunningIsSuccess", "RunningIsFailure"):
                _refuse_impatience(node)
            elif node.kind == "Selector":
                _refuse_hiding_boundary(node)
            elif node.kind == "Boundary" and "outcome" in node.reads:
                _refuse_early_boundary(node)


def _refuse_impatience(decorator: Node) -> None:
    for node in decorator.subtree()[1:]:
        if node.can_wait or _reads_optional_input(node):
            raise FlowError(
                f"{node.title} can wait, and this would turn that into an answer. Use a Deadline "
                'with on_timeout=, or test for an absent fact with "is None".'
            )


def _reads_optional_input(node: Node) -> bool:
    program = node.program
    needed = [(fact.key, fact.path) for e in node.expressions for fact in e.needed]
    needed += [(key, ()) for call in node.calls.values() for _, key, _ in call.facts]
    return any(
        key not in node.absences and program.shape(key).inside(path).optional
        for key, path in needed
    )


def _refuse_hiding_boundary(selector: Node) -> None:
    for child, following in zip(selector.branches, selector.branches[1:], strict=False):
        inner = child
        while len(inner.branches) == 1 and inner.kind != "Boundary":
            inner = inner.branches[0]
        if inner.kind == "Boundary" and not child.may_fail():
            raise FlowError(
                f"{inner.title} succeeds when it is not triggered, so {following.title} would "
                "never be ticked. Put the Boundary in a sequence, before or after this selector."
            )


def _refuse_early_boundary(boundary: Node) -> None:
    if any("outcome" in expression.absences for expression in boundary.expressions):
        return
    if any(above.is_reactive or above.kind == "Repeat" for above in boundary.ancestors()):
        return
    for decider in boundary.program.nodes:
        if decider.outcomes() and decider.number < boundary.number:
            shared = boundary.common_ancestor(decider)
            if shared is None or not shared.is_concurrent:
                return
    raise FlowError(
        "it reads outcome before anything has decided one, so it would never be triggered. "
        "Put it in a sequence, after the nodes that decide."
    )
