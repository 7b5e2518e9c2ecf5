"""Ticks a copy of a user's Behaviour against one run's values, not py_trees' global blackboard."""

import copy
import inspect
import operator
from collections.abc import Iterable, Mapping, MutableSequence, MutableSet
from contextlib import suppress
from logging import Logger
from types import ModuleType
from typing import Any

from py_trees.behaviour import Behaviour
from py_trees.blackboard import Blackboard, Client
from py_trees.common import Status

from bt_decision.core.calls import FunctionSpec
from bt_decision.core.functions import Function, code_digest
from bt_decision.core.state import RunState
from bt_decision.core.values import PLAIN, Fields, Types, freeze
from bt_decision.errors import InvalidInput

_PY_TREES_OWN = frozenset(
    {"id", "name", "blackboards", "qualified_name", "status", "iterator", "parent", "children"}
    | {"logger", "feedback_message", "blackbox_level"}
)


def _key(client: Client, absolute: str) -> str:
    """py_trees' "/limits/amount" is the key "limits.amount"."""
    return str(client.remappings[absolute]).strip("/").replace("/", ".")


def registered_keys(behaviour: Behaviour) -> tuple[list[str], list[str]]:
    clients = [*behaviour.blackboards, *(v for v in vars(behaviour).values() if type(v) is Client)]
    writes = {_key(client, key) for client in clients for key in client.write | client.exclusive}
    reads = {_key(client, key) for client in clients for key in client.read}
    return sorted(reads - writes), sorted(writes)


class RunClient:
    """Answers as a py_trees blackboard Client does, from one run's values."""

    def __init__(
        self, client: Client, values: dict[str, Any], namespace: str | None = None
    ) -> None:
        vars(self).update(_client=client, _values=values, _namespace=namespace or client.namespace)

    def _resolve(self, name: str, writing: bool = False) -> tuple[str, str]:
        client = self._client
        absolute, inside = Blackboard.key_with_attributes(
            Blackboard.absolute_name(self._namespace, name)
        )
        if absolute not in client.write | client.exclusive | (set() if writing else client.read):
            access = "write" if writing else "read"
            raise AttributeError(f"client '{client.name}' has no {access} access to '{absolute}'")
        return _key(client, absolute), inside

    def __getattr__(self, name: str) -> Any:
        absolute = Blackboard.absolute_name(self._namespace, name)
        if absolute in self._client.namespaces and absolute not in self._client.remappings:
            return RunClient(self._client, self._values, absolute)
        return self.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self.set(name, value)

    def get(self, name: str) -> Any:
        key, inside = self._resolve(name)
        if key not in self._values:
            raise KeyError(f"'{key}' does not yet exist on the blackboard")
        try:
            return operator.attrgetter(inside)(self._values[key]) if inside else self._values[key]
        except AttributeError:
            raise KeyError(f"'{key}' has no attribute '{inside}'") from None

    def set(self, name: str, value: Any, overwrite: bool = True) -> bool:
        key, inside = self._resolve(name, writing=True)
        if key in self._values and not overwrite:
            return False
        if inside:
            setattr(self._values[key], inside, value)
        else:
            self._values[key] = value
        return True

    def exists(self, name: str) -> bool:
        try:
            self.get(name)
        except KeyError:
            return False
        return True

    def unset(self, key: str) -> bool:
        return self._values.pop(self._resolve(key, writing=True)[0], self) is not self


class LeafFunction(Function):
    """Attributes that can be saved are copied for each tick. The others are shared by all runs, so
    changing one is an error, unless the class lists it in `shared`."""

    def __init__(self, behaviour: Behaviour) -> None:
        self.original = copy.copy(behaviour)
        for kind in type(behaviour).__mro__:
            # A list or dict on the class would carry one run's data into the next.
            for name, value in (
                vars(kind).items() if not kind.__module__.startswith("py_trees") else ()
            ):
                if (
                    type(value) in (list, dict, set)
                    and not name.startswith("__")
                    and name != "shared"
                ):
                    vars(self.original).setdefault(name, value)
        self.fn = self.body = self._tick
        self.hints = {}
        version = getattr(behaviour, "version", None)
        self.spec = FunctionSpec(
            type(behaviour).__name__, version=version if isinstance(version, str) else None
        )
        self.writable = registered_keys(behaviour)[1]
        self.shared = {*_PY_TREES_OWN, *getattr(behaviour, "shared", ())}
        methods = (getattr(type(behaviour), name) for name in ("initialise", "update", "terminate"))
        self.digest = code_digest([m.__code__ for m in methods if hasattr(m, "__code__")])
        self.simple_result = None

    def _attributes(self, behaviour: Behaviour) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(behaviour).items()
            if name not in self.shared and type(value) not in (Client, RunClient)
        }

    def arguments(self, run: RunState, args: Fields) -> dict[str, Any]:
        return {"run": run, **args}

    def record(self, run: RunState, key: str, value: Any) -> Fields:
        return {**value, "code": self.digest}

    def _tick(
        self, run: RunState, board: Fields, attributes: Fields, running: bool, cancel: bool
    ) -> Fields:
        types = run.program.types
        originals = self._attributes(self.original)
        baseline = _savable(originals, types)
        unsavable = {name: _outline(v) for name, v in originals.items() if name not in baseline}
        values = {name: run.thaw(value) for name, value in board.items()}
        leaf = copy.copy(self.original)
        for name, value in vars(self.original).items():
            if type(value) is Client:
                setattr(leaf, name, RunClient(value, values))
            elif inspect.ismethod(value) and type(value.__self__) is type(leaf):
                setattr(leaf, name, value.__func__.__get__(leaf))
        leaf.blackboards = [RunClient(c, values) for c in self.original.blackboards]  # type: ignore[misc]
        vars(leaf).update({name: run.thaw(v) for name, v in (baseline | attributes).items()})
        leaf.status = Status.RUNNING if running else Status.INVALID
        if cancel:
            leaf.stop(Status.INVALID)
        else:
            leaf.tick_once()
            if leaf.status is Status.INVALID:
                raise InvalidInput("update() must return SUCCESS, FAILURE or RUNNING")

        changed = {}
        for name, value in self._attributes(leaf).items():
            if name in unsavable and (value is originals[name] or inspect.ismethod(value)):
                if _outline(value) != unsavable[name]:
                    raise InvalidInput(
                        f'it changed its attribute "{name}", a {type(value).__name__}, which '
                        f'cannot be saved. If all runs are to use it, set shared = ["{name}"]'
                    )
                continue
            frozen = freeze(value, f"self.{name}", types)
            if name not in baseline or frozen != baseline[name]:
                changed[name] = run.shelve(frozen, name)
        written = {name: run.freeze(values[name], name) for name in self.writable if name in values}
        return {
            "status": leaf.status.name,
            "attributes": changed,
            "writes": {k: v for k, v in written.items() if k not in board or v != board[k]},
            "unset": [name for name in self.writable if name in board and name not in values],
        }


def _savable(attributes: Mapping[str, Any], types: Types) -> Fields:
    frozen = {}
    for name, value in attributes.items():
        with suppress(InvalidInput):
            frozen[name] = freeze(value, name, types)
    return frozen


def _outline(value: Any, depth: int = 3) -> object:
    """Enough of an object to notice that it was changed in place."""
    if type(value) is Client:
        raise InvalidInput(
            "it keeps a blackboard client inside another attribute, where the client would reach "
            "py_trees' global blackboard. Make the client an attribute of its own"
        )
    opaque = inspect.isroutine(value) or isinstance(value, type | ModuleType | Logger | Behaviour)
    if opaque or not depth or type(value) in PLAIN:
        return value if type(value) in PLAIN else id(value)
    parts: Iterable[Any] = getattr(value, "__dict__", {}).values()
    if isinstance(value, Mapping):
        parts = value.values()
    elif isinstance(value, MutableSequence | MutableSet | tuple):
        parts = value
    return id(value), [_outline(part, depth - 1) for part in parts]
