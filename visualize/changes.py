"""Two versions of a flow as one outline: the new one, with what was removed still in its place."""

from collections.abc import Sequence
from dataclasses import replace

from bt_decision.analysis.diff import diff_flows
from bt_decision.core.migration import counterparts
from bt_decision.flow import Flow
from bt_decision.visualize.outline import Box, Outline, outline_of, walk
from bt_decision.visualize.settings import Line


class Comparison:
    def __init__(self, old: Flow, new: Flow) -> None:
        diff = diff_flows(old, new)
        # The changes that belong to no node.
        self.notes = [str(change) for change in diff.changes if change.subject != "node"]
        self._new_paths = {
            a.path: b.path for a, b in counterparts(old.program, new.program).items()
        }
        self._origins = {
            self._new_paths[box.path]: box
            for _, box in walk(outline_of(old.program))
            if box.path in self._new_paths
        }
        self._moved = set(diff.paths("moved"))
        params = {change.name for change in diff.changes if change.subject == "param"}
        self._changed = {node.path: sorted(node.reads & params) for node in new.program.nodes}
        for change in diff.changes:
            if change.subject == "node" and change.setting:
                self._changed[change.name].append(change.setting.partition(".")[0])
        self.outline = self._merged(outline_of(new.program), outline_of(old.program))

    def _merged(self, boxes: Outline, earlier: Sequence[Box]) -> Outline:
        """Each removed box follows the sibling that it used to follow."""
        paths = {box.path for box in boxes}
        removed: dict[str | None, list[Box]] = {}
        after = None
        for box in earlier:
            if box.path not in self._new_paths:
                removed.setdefault(after, []).append(self._removed(box))
            elif self._new_paths[box.path] in paths:
                after = self._new_paths[box.path]
        merged = removed.get(None, [])
        for box in boxes:
            merged += [self._marked(box), *removed.get(box.path, [])]
        return tuple(merged)

    def _removed(self, box: Box) -> Box:
        return replace(box, change="removed", children=self._merged((), box.children))

    def _marked(self, box: Box) -> Box:
        origin = self._origins.get(box.path)
        children = self._merged(box.children, origin.children if origin else ())
        if origin is None:
            return replace(box, change="added", children=children)
        lines, settings = list(box.lines), self._changed[box.path]
        for index, line in reversed(list(enumerate(origin.lines))):
            if line not in box.lines:
                lines.insert(index, line._replace(is_gone=True))
        if settings and origin.lines == box.lines:
            lines.append(Line(f"differs in {', '.join(dict.fromkeys(settings))}"))
        changes = ["changed"] * bool(settings) + ["moved"] * (box.path in self._moved)
        return replace(box, change=" and ".join(changes), lines=tuple(lines), children=children)
