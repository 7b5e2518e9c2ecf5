"""A flow as the tree of boxes that every format draws."""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.visualize.kinds import Look, look_of
from bt_decision.visualize.settings import Line, settings_of


@dataclass(frozen=True, eq=False)
class Box:
    """One node. `label` names its place under its parent, such as "then" or "on approve"."""

    path: str
    name: str
    kind: str
    look: Look
    lines: tuple[Line, ...]
    label: str
    children: tuple["Box", ...]
    # How many nodes are folded away in it.
    folded: int = 0
    # For a box that stands for a row of siblings, their paths.
    row: tuple[str, ...] = ()
    # Between two versions: added, removed, moved or changed.
    change: str = ""


Outline = tuple[Box, ...]

_OUTLINES: WeakKeyDictionary[Program, Outline] = WeakKeyDictionary()


def outline_of(program: Program) -> Outline:
    """`root`, each subtree of `on`, and `always`."""
    if program not in _OUTLINES:
        tops = [("start", program.root), *((f"on {o}", node) for o, node in program.on.items())]
        tops += [("always", program.always)] if program.always else []
        _OUTLINES[program] = tuple(_box(node, label) for label, node in tops)
    return _OUTLINES[program]


def _box(node: Node, label: str) -> Box:
    children = tuple(_box(child, _place(place)) for place, child in node.labelled_children())
    return Box(node.path, node.name, node.kind, look_of(node), settings_of(node), label, children)


def _place(label: str) -> str:
    field, _, option = label.partition(" ")
    if field == "ask_again":
        return f"{option}, then ask again"
    return f"{field.replace('_', ' ')} {option}".strip()


def walk(boxes: Outline, parent: Box | None = None) -> Iterator[tuple[Box | None, Box]]:
    """Each box with its parent, in the order in which they are ticked."""
    for box in boxes:
        yield parent, box
        yield from walk(box.children, box)
