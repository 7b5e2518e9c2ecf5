"""What changed between two versions of a flow. Nodes are matched as a migration matches them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, Literal

from msgspec import to_builtins
from msgspec.structs import fields

from bt_decision.core.migration import counterparts, settings
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.values import Fields, encode, no_snapshots, plain
from bt_decision.flow import Flow

Subject = Literal["flow", "param", "input", "node"]
_SIGNS = {"added": "+", "removed": "-", "moved": ">", "changed": "~"}
_ABSENT: Any = object()


@dataclass(frozen=True)
class Change:
    """One difference. `before` and `after` are JSON data.

    A node's `name` is its path: in the new version, unless it was removed. `old_path` is its path
    in the old one. An added or removed node carries its settings, and a moved one its two places.
    """

    subject: Subject
    change: Literal["added", "removed", "moved", "changed"]
    name: str
    setting: str | None = None
    before: Any = None
    after: Any = None
    kind: str | None = None
    old_path: str | None = None

    def __str__(self) -> str:
        what = f"{_SIGNS[self.change]} {self.kind or self.subject} {_shown(self.name)}"
        if self.change == "moved":
            return f"{what}: moved from {self.before} to {self.after}"
        if self.change == "changed":
            setting = f"{self.setting} " if self.setting else ""
            return f"{what}: {setting}{_difference(self.before, self.after)}"
        value = self.after if self.change == "added" else self.before
        if self.subject == "param":
            return f"{what} = {_shown(value)}"
        details = ", ".join(f"{name} {_shown(v)}" for name, v in value.items())
        return f"{what}: {details}" if details else what


@dataclass(frozen=True)
class FlowDiff:
    """The changes: params, then input fields, then nodes. It is false if there are none."""

    old_version: str
    new_version: str
    changes: tuple[Change, ...]

    def __bool__(self) -> bool:
        return bool(self.changes)

    def __str__(self) -> str:
        return "\n".join(map(str, self.changes)) or "No changes."

    def paths(self, change: str) -> list[str]:
        """The nodes that were "added", "removed", "moved" or "changed"."""
        found = (c.name for c in self.changes if c.subject == "node" and c.change == change)
        return list(dict.fromkeys(found))


def diff_flows(old: Flow, new: Flow) -> FlowDiff:
    """Compare two definitions. The bodies of functions are no part of one; their versions are."""
    before, after = old.program, new.program
    changes = [
        Change("flow", "changed", new.name, *found)
        for found in _differing(_outline(old, after), _outline(new, before))
    ]
    changes += _params(before.params, after.params)
    changes += _inputs(_fields(before.input_schema), _fields(after.input_schema))
    changes += _nodes(before, after)
    if not changes and old.version != new.version:  # Such as the order of a nested model's fields.
        changes.append(Change("flow", "changed", new.name, "version", old.version, new.version))
    return FlowDiff(old.version, new.version, tuple(changes))


def _outline(flow: Flow, other: Program) -> Fields:
    """The settings of the flow itself, such as its name and its guarantees."""
    elsewhere = ("root", "on", "always", "params", "properties", "required", "$defs")
    outline = {name: v for name, v in json.loads(flow.stored).items() if name not in elsewhere}
    outline["input"] = {name: v for name, v in outline["input"].items() if name not in elsewhere}
    outline["input"]["order"] = [name for name in flow.program.inputs if name in other.inputs]
    return outline


def _differing(old: Fields, new: Fields, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each setting that differs, by its dotted name. As in a version, 1 differs from 1.0."""
    for name in old | new:
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differing(before, after, f"{prefix}{name}.")
        elif encode(before) != encode(after):
            yield prefix + name, before, after


def _params(old: Fields, new: Fields) -> Iterator[Change]:
    for name in sorted(old | new):
        before, after = (plain(params.get(name), no_snapshots) for params in (old, new))
        if name not in old or name not in new:
            yield Change("param", "added" if name in new else "removed", name, None, before, after)
        elif encode(old[name]) != encode(new[name]):
            if encode(before) == encode(after):  # Only the type differs, which its tag shows.
                before, after = old[name], new[name]
            yield Change("param", "changed", name, None, before, after)


def _fields(schema: Fields, prefix: str = "") -> dict[str, Fields]:
    """The input's fields, and those of its nested models as "Model.field"."""
    required = schema.get("required", ())
    found = {
        prefix + name: field | {"required": name in required}
        for name, field in schema.get("properties", {}).items()
    }
    for name, nested in schema.get("$defs", {}).items():
        found |= _fields(nested, f"{name}.") or {name: nested}
    return found


def _inputs(old: dict[str, Fields], new: dict[str, Fields]) -> Iterator[Change]:
    for name in old | new:
        if name not in old or name not in new:
            change: Any = "added" if name in new else "removed"
            yield Change("input", change, name, None, old.get(name), new.get(name))
        else:
            for found in _differing(old[name], new[name]):
                yield Change("input", "changed", name, *found)


def _nodes(old: Program, new: Program) -> Iterator[Change]:
    pairs = counterparts(old, new)
    origins = {other: node for node, other in pairs.items()}
    old_places, new_places = _places(old), _places(new)
    reordered = {node for parent in pairs for node in _reordered(parent, pairs)}
    for node in old.nodes:
        if node not in pairs:
            yield Change("node", "removed", node.path, None, _set(node), None, node.kind, node.path)
    for node in new.nodes:
        origin = origins.get(node)
        if origin is None:
            yield Change("node", "added", node.path, None, None, _set(node), node.kind)
            continue
        (label, before), (new_label, after) = old_places[origin], new_places[node]
        parent = pairs.get(origin.above, _ABSENT) if origin.above else None
        if parent is not node.above or label != new_label or origin in reordered:
            yield Change("node", "moved", node.path, None, before, after, node.kind, origin.path)
        for found in _differing(to_builtins(settings(origin)), to_builtins(settings(node))):
            yield Change("node", "changed", node.path, *found, node.kind, origin.path)


def _places(program: Program) -> dict[Node, tuple[str, str]]:
    """Each node's label under its parent, and its place in words."""
    tops = {"root": program.root, "always": program.always}
    tops |= {f"on {outcome}": node for outcome, node in program.on.items()}
    places = {node: (label, label) for label, node in tops.items() if node}
    for parent in program.nodes:
        for number, (label, child) in enumerate(parent.labelled_children(), 1):
            places[child] = label, f"{label or f'child {number}'} of {_shown(parent.path)}"
    return places


def _reordered(parent: Node, pairs: dict[Node, Node]) -> list[Node]:
    """The children that changed order. Adding or removing a sibling moves nobody."""
    stayed = [c for c in parent.branches if c in pairs and pairs[c].above is pairs[parent]]
    now = sorted(stayed, key=lambda child: pairs[child].number)
    blocks = SequenceMatcher(None, stayed, now, autojunk=False).get_matching_blocks()
    in_order = {child for at, _, size in blocks for child in stayed[at : at + size]}
    return [child for child in stayed if child not in in_order]


def _set(node: Node) -> Fields:
    """The settings that are not at their defaults."""
    defaults = {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in fields(node.spec)
    }
    chosen = {n: v for n, v in settings(node).items() if n != "name" and v != defaults[n]}
    data: Fields = to_builtins(chosen)
    return data


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _difference(before: Any, after: Any) -> str:
    """Both values or, for long lists such as a block list, the items that came and went."""
    if isinstance(before, list) and isinstance(after, list) and len(before) + len(after) > 12:
        old, new = dict.fromkeys(map(_shown, before)), dict.fromkeys(map(_shown, after))
        moves = {
            "gains": [i for i in new if i not in old],
            "loses": [i for i in old if i not in new],
        }
        if parts := [f"{verb} {', '.join(items)}" for verb, items in moves.items() if items]:
            return "; ".join(parts)
    return f"{_shown(before)} -> {_shown(after)}"
