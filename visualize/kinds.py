"""How each kind of node looks: a shape, a colour, and what it means in a legend."""

from colorsys import hls_to_rgb
from functools import cache
from typing import NamedTuple

from bt_decision.core.node import Node


class Look(NamedTuple):
    """`ends` are the left and right ends of the outline; shapes.py draws them."""

    name: str
    meaning: str
    ends: tuple[str, str]
    hue: int
    saturation: float
    dot_shape: str
    mermaid_shape: tuple[str, str]

    @property
    def fill(self) -> str:
        return _colour(self.hue, 0.925, self.saturation)

    @property
    def ink(self) -> str:
        return _colour(self.hue, 0.26, self.saturation * 0.85)


@cache
def _colour(hue: int, lightness: float, saturation: float) -> str:
    parts = hls_to_rgb(hue / 360, lightness, saturation)
    return "#" + "".join(f"{round(part * 255):02x}" for part in parts)


_BOX, _SOFT, _PILL, _BARS = ("[", "]"), ("(", ")"), ("([", "])"), ("[[", "]]")
_HEXAGON, _FLAG, _DRUM = ("{{", "}}"), (">", "]"), ("[(", ")]")
_LEAN, _BACK, _WIDE_TOP, _WIDE_FOOT = ("[/", "/]"), ("[\\", "\\]"), ("[\\", "/]"), ("[/", "\\]")

# Control flow is greyish, tests are blue, judgements violet, decisions green, people warm.
# fmt: off
LOOKS = {look.name: look for look in (
    Look("Sequence", "all, in order", ("flat", "point"), 215, 0.20, "cds", _FLAG),
    Look("Selector", "first to succeed", ("cut", "cut"), 250, 0.25, "octagon", _BACK),
    Look("Parallel", "side by side", ("rise", "rise"), 170, 0.22, "parallelogram", _LEAN),
    Look("AtLeast", "enough of them", ("rise", "point"), 140, 0.20, "pentagon", _LEAN),
    Look("First", "a race", ("rise", "round"), 100, 0.22, "rarrow", _LEAN),
    Look("ForEach", "once for each item", ("bar", "point"), 190, 0.30, "box3d", _BARS),
    Look("Subtree", "has its own keys", ("tab", "flat"), 45, 0.18, "folder", _BARS),
    Look("Plan", "picks its steps", ("tab", "point"), 285, 0.35, "tab", _BARS),
    Look("Step", "one of a plan's steps", ("soft", "point"), 300, 0.20, "rpromoter", _FLAG),
    Look("Skill", "needs its directors", ("tab", "round"), 265, 0.30, "signature", _BARS),
    Look("Retry", "again after a fault", ("round", "notch"), 20, 0.25, "doubleoctagon", _SOFT),
    Look("Deadline", "a time limit", ("cut", "round"), 340, 0.28, "septagon", _SOFT),
    Look("Decorator", "alters a result", ("soft", "soft"), 0, 0.0, "oval", _SOFT),
    Look("Condition", "a test", ("point", "point"), 212, 0.90, "hexagon", _HEXAGON),
    Look("Rule", "a test that decides", ("point", "round"), 185, 0.70, "diamond", _HEXAGON),
    Look("Decide", "the outcome", ("round", "round"), 135, 0.60, "ellipse", _PILL),
    Look("Signal", "an agent's judgement", ("notch", "point"), 265, 0.80, "cylinder", _DRUM),
    Look("Judge", "a director's judgement", ("notch", "bar"), 280, 0.90, "house", _DRUM),
    Look("Aggregate", "combines signals", ("notch", "round"), 295, 0.55, "invtriangle", _DRUM),
    Look("Boundary", "automation stops", ("bar", "bar"), 2, 0.85, "Msquare", _BARS),
    Look("HumanGate", "a person decides", ("fall", "rise"), 28, 1.0, "invtrapezium", _WIDE_TOP),
    Look("SignOff", "a person confirms", ("rise", "fall"), 50, 0.90, "trapezium", _WIDE_FOOT),
    Look("Action", "an effect", ("flat", "flat"), 232, 0.75, "box", _BOX),
    Look("AsyncAction", "a task handed out", ("flat", "bar"), 320, 0.65, "component", _BARS),
    Look("WaitEvent", "waits for an event", ("flat", "notch"), 80, 0.60, "larrow", _FLAG),
    Look("Sleep", "waits for a time", ("flat", "round"), 62, 0.45, "egg", _PILL),
    Look("Leaf", "a py_trees behaviour", ("flat", "fold"), 30, 0.10, "note", _BOX),
)}
ROW = Look("Folded", "several nodes, not drawn", ("soft", "soft"), 210, 0.1, "box3d", _SOFT)
# fmt: on


def look_of(node: Node) -> Look:
    """A kind without a look of its own is drawn as a decorator or a leaf, under its own name."""
    return LOOKS.get(node.kind) or LOOKS["Decorator" if node.branches else "Leaf"]
