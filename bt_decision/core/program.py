"""A flow's nodes, numbered, checked and ready to tick. It is built from the spec alone."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations

from bt_decision.core import events
from bt_decision.core.control import ControlGraph
from bt_decision.core.names import RESERVED, Scope
from bt_decision.core.node import Claim, Node
from bt_decision.core.operations import ExactDecimal
from bt_decision.core.schema import Shape
from bt_decision.core.values import Fields, encode, no_snapshots, snapshot_id, thaw
from bt_decision.errors import BTError, FlowError, InvalidInput, did_you_mean

_LARGE_PARAM_BYTES = 200


class Program:
    def __init__(
        self, spec: Fields, version: str, root: Node, on: Mapping[str, Node], always: Node | None
    ) -> None:
        self.name: str = spec["name"]
        self.version, self.root, self.on, self.always = version, root, on, always
        self.input_schema: Fields = spec["input"]
        self.inputs: Fields = self.input_schema.get("properties", {})
        self.params: Fields = spec.get("params", {})
        self.param_views = {
            name: thaw(value, {}, no_snapshots, ExactDecimal) for name, value in self.params.items()
        }
        # A long list is in the spec already, and need not be in every run's record too.
        self.recorded_params = {
            name: {"$param": name, "of": snapshot_id(value)[:16]}
            if isinstance(value, list | dict) and len(encode(value)) > _LARGE_PARAM_BYTES
            else value
            for name, value in self.params.items()
        }
        # The classes that values may have. The Flow adds those that its code declares.
        self.types: dict[str, type] = {}
        self.nodes: list[Node] = []
        self.named: dict[str, list[Node]] = {}
        self.writers: dict[str, list[Node]] = {}
        self.contested: dict[str, list[str]] = {}
        self.paths: Counter[str] = Counter()
        self._claims: dict[str, list[tuple[Node, str, Claim]]] = {}

        self._check_overlap()
        scope = Scope(self)
        self._place(root, None, "", scope)
        for outcome, subtree in on.items():
            self._place(subtree, None, f"on {outcome}/", scope)
        if always is not None:
            self._place(always, None, "always/", scope)
        self._by_slot = {node.slot: node for node in self.nodes}
        self._assign_keys()
        for node in reversed(self.nodes):  # Children first: a parent may look at what they read.
            with self.blaming(node):
                node.bind(node.scope)
        self.outcomes = list(dict.fromkeys(o for node in self.nodes for o in node.outcomes()))
        self.findings = [node for node in self.nodes if getattr(node.spec, "finding", False)]
        self.is_reactive = any(node.is_reactive for node in self.nodes)
        self._check_outcomes()

    def tops(self) -> list[Node]:
        return [node for node in self.nodes if node.above is None]

    def at(self, slot: str) -> Node:
        return self._by_slot.get(slot) or self.nodes[events.node_number(slot)]

    def find(self, name: str) -> Node:
        """The node with this path or, if only one has it, this name."""
        found = [node for node in self.nodes if node.path == name]
        found = found or self.named.get(name, [])
        # A Step shares its child's name.
        found = [node for node in found if node.kind != "Step" or node.branches[0] not in found]
        if not found:
            hint = did_you_mean(name, self.named)
            raise InvalidInput(f'Flow "{self.name}" has no node "{name}".{hint}')
        if len(found) > 1:
            paths = ", ".join(f'"{node.path}"' for node in found)
            raise InvalidInput(f'Flow "{self.name}" has several "{name}". Use a path: {paths}.')
        return found[0]

    def shape(self, key: str) -> Shape:
        return Shape(self.inputs.get(key, {}), self.input_schema.get("$defs", {}))

    def may_supply(self, key: str, reader: Node) -> bool:
        """Whether a writer of the key can run while the reader waits."""
        if reader.is_hurried():
            return False
        shared = (reader.common_ancestor(writer) for writer in self.writers.get(key, ()))
        return any(node is not None and node.is_concurrent for node in shared)

    @contextmanager
    def blaming(self, node: Node) -> Iterator[None]:
        """Say in which flow and node a definition error lies."""
        try:
            yield
        except BTError as error:
            repeated = len(self.named[node.name]) > 1
            where = f'{node.kind} "{node.path if repeated else node.name}"'
            raise FlowError(f'Flow "{self.name}", {where}: {error}') from None

    def _check_overlap(self) -> None:
        for name in (*self.inputs, *self.params):
            if name in RESERVED or (name in self.inputs and name in self.params):
                other = "a reserved name" if name in RESERVED else "an input field and a param"
                raise FlowError(f'Flow "{self.name}": "{name}" is {other}. Rename it.')

    def _place(self, node: Node, above: Node | None, prefix: str, scope: Scope) -> None:
        node.program, node.above, node.number = self, above, len(self.nodes)
        node.slot, node.control_slot = str(node.number), f"~{node.number}"
        node.path = prefix + node.name
        while self.paths[node.path]:
            self.paths[prefix + node.name] += 1
            node.path = f"{prefix}{node.name}[{self.paths[prefix + node.name]}]"
        self.paths[node.path] = 1
        node.graph = above.graph if above is not None and above.is_stock else ControlGraph(node)
        node.branches = [child for _, child in node.labelled_children()]
        recovers = getattr(node.spec, "on_error", None) or getattr(node.spec, "on_timeout", None)
        node.call = node.advance_or_recover if recovers else node.advance
        self.nodes.append(node)
        self.named.setdefault(node.name, []).append(node)
        node.scope = scope
        for name, claim in node.stores().items():
            self._claims.setdefault(scope.declare(name), []).append((node, name, claim))
        inner = node.inner_scope(scope)
        for child in node.branches:
            self._place(child, node, f"{node.path}/", inner)
        node.end = len(self.nodes)

    def _assign_keys(self) -> None:
        for key, claims in self._claims.items():
            taken = key in self.inputs or key in self.params or key in RESERVED
            firm = [claim for claim in claims if claim[2] is not Claim.OPTIONAL]
            holders = firm if firm or taken else claims
            if holders and taken:
                with self.blaming(holders[0][0]):
                    raise FlowError(
                        f'it would store under "{key}", which is an input field, a param or a '
                        "reserved name. Rename it or give it another key=."
                    )
            is_open = all(claim is Claim.SHARED for _, _, claim in holders)
            pairs = () if is_open else combinations(holders, 2)
            if not all(_may_share(one, other, a, b) for (one, _, a), (other, _, b) in pairs):
                paths = [f'"{node.path}"' for node, _, _ in holders]
                if firm:
                    raise FlowError(
                        f'Flow "{self.name}": {" and ".join(paths)} would all store under '
                        f'"{key}". Give each its own name or key=, or wrap each use in a Subtree.'
                    )
                self.contested[key] = paths
                continue
            for node, name, _ in holders:
                node.writes[name] = key
                self.writers.setdefault(key, []).append(node)
        for node in self.nodes:
            node.key = node.writes.get(next(iter(node.stores()), ""))

    def _check_outcomes(self) -> None:
        known = f"The outcomes are: {', '.join(self.outcomes) or 'none'}."
        for node in self.nodes:
            with self.blaming(node):
                if node.outcomes() and not self.root.contains(node):
                    raise FlowError(
                        "the outcome is final once `on` or `always` runs. Move this into `root`, "
                        "behind a Boundary that reads outcome, or use a SignOff."
                    )
                for literal in (o for e in node.expressions for o in e.outcomes):
                    if literal not in self.outcomes:
                        hint = did_you_mean(literal, self.outcomes)
                        raise FlowError(f'nothing produces the outcome "{literal}". {known}{hint}')
        for outcome in self.on:
            if outcome not in self.outcomes:
                raise FlowError(
                    f'Flow "{self.name}": nothing produces the outcome "{outcome}" named in `on`. '
                    f"{known}{did_you_mean(outcome, self.outcomes)}"
                )


def _may_share(first: Node, other: Node, claim: Claim, other_claim: Claim) -> bool:
    """Users' own leaves share keys freely, and a fallback may store what its node could not."""
    if claim is other_claim is Claim.SHARED:
        return True
    shared = first.common_ancestor(other)
    if shared is None:  # Only one of the subtrees in `on` ever runs.
        on = first.program.on.values()
        return all(any(subtree.contains(node) for subtree in on) for node in (first, other))
    if shared.has_alternatives:
        return True
    handlers = (child for label, child in first.labelled_children() if label.startswith("on_"))
    return any(handler.contains(other) for handler in handlers)
