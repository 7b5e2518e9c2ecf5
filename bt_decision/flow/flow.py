"""Flow: a checked, immutable definition, and the code that goes with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from json import detect_encoding
from types import MappingProxyType
from typing import Any, NoReturn, Self

import msgspec
from blake3 import blake3
from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import BaseModel, create_model
from pydantic_core import SchemaError

from bt_decision.core import limits, shapes
from bt_decision.core.functions import Function
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.schema import schema_of
from bt_decision.core.values import (
    Fields,
    collect_types,
    decode,
    encode,
    freeze,
    no_snapshots,
    thaw,
)
from bt_decision.errors import FlowError, InvalidInput, MissingCode, did_you_mean
from bt_decision.flow import linking, spec
from bt_decision.flow.signal_types import check_comparisons
from bt_decision.flow.tree import grow_tree
from bt_decision.nodes.judge import Skill
from bt_decision.nodes.leaf_runner import LeafFunction

NoInput: type[BaseModel] = create_model("NoInput")


class Flow:
    """A tree, the model of its input, its params, and what follows from each outcome.

    `types` names classes that values may have, beyond those in the input model and in the
    functions' annotations.
    """

    def __init__(
        self,
        name: str,
        root: Behaviour,
        input: type[BaseModel] = NoInput,
        params: Mapping[str, Any] | None = None,
        on: Mapping[str, Behaviour] | None = None,
        always: Behaviour | None = None,
        *,
        guarantees: Iterable[spec.Guarantee] = (),
        change: spec.Change | None = None,
        types: Iterable[type] = (),
    ) -> None:
        known: dict[str, type] = {}
        try:
            for annotation in (input, *types, *map(type, (params or {}).values())):
                collect_types(annotation, known)
            frozen = {
                key: freeze(value, key, known) for key, value in sorted((params or {}).items())
            }
            definition = spec.FlowSpec(
                name=name,
                input=schema_of(input),
                params=frozen,
                guarantees=list(guarantees),
                change=change,
                root=root,
                on=dict(on or {}),
                always=always,
            )
        except (FlowError, InvalidInput) as error:
            raise FlowError(f'Flow "{name}": {error}') from None
        data, originals = spec.describe(definition)
        self._compile(_canonical(data))
        self._input: type[BaseModel] | None = input
        for node, original in zip(self.program.nodes, originals, strict=True):
            node.models = original.models
            for role, function in original.functions.items():
                node.calls[role].function = function
        self._learn_types(known.values())
        self._enforce()

    def _enforce(self) -> None:
        """The checks that a version which has been stored is spared, so that it always opens."""
        check_comparisons(self.program)
        if self.guarantees:
            # By name, since proofs are built on flows: the one call that goes up a layer.
            import_module("bt_decision.analysis.proof").enforce(self)

    def _compile(self, stored: bytes) -> None:
        data = decode(stored)
        built = spec.build(data)
        self._stored = stored
        self._input = None
        self.program = Program(data, blake3(stored).hexdigest(), built.root, built.on, built.always)
        shapes.refuse_unsafe(self.program)
        self.change = built.change
        owned = [
            spec.Guarantee(skill.path, [judge.path for judge in skill.judges(director)])
            for skill in self.program.nodes
            if isinstance(skill, Skill)
            for director in skill.spec.directors
        ]
        self.guarantees = (*built.guarantees, *owned)

    def _learn_types(self, classes: Iterable[type]) -> None:
        annotations: list[Any] = [*classes]
        for node in self.program.nodes:
            annotations += node.models.values()
            for call in node.calls.values():
                annotations += call.function.hints.values() if call.function else ()
        try:
            for annotation in annotations:
                collect_types(annotation, self.program.types)
        except FlowError as error:
            raise FlowError(f'Flow "{self.name}": {error}') from None
        self.program.types.setdefault("Status", Status)

    @classmethod
    def from_stored(cls, stored: bytes, code: Sequence["Flow"] = ()) -> Self:
        """Rebuild a version from its stored spec, with whatever code these flows have for it."""
        flow = cls.__new__(cls)
        flow._compile(stored)
        program, relatives = flow.program, [other for other in code if other.name == flow.name]
        for call in linking.calls_of(program):
            linking.link(call, [other.program for other in relatives])
        flow._adopt_models([model for other in relatives for model in other._models()])
        for other in relatives:
            program.types |= other.program.types
        return flow

    @classmethod
    def from_json(
        cls,
        text: str | bytes,
        functions: Mapping[str, Callable[..., Any] | Behaviour] | None = None,
        *,
        types: Iterable[type] = (),
    ) -> Self:
        """Load a flow's JSON form. Nothing is imported: `functions` gives the code, by the name of
        the node or else of the function, and `types` gives any models and enums."""
        if len(text) > limits.VALUE_BYTES:
            raise FlowError(f"A flow's JSON cannot be larger than {limits.VALUE_BYTES >> 20} MiB.")
        try:
            data = decode(
                text.decode(detect_encoding(text))
                if isinstance(text, bytes)
                else text.removeprefix("\ufeff")
            )
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise FlowError(f"This is not a flow: {error}.") from None
        flow = cls.__new__(cls)
        with _reading_schemas():
            flow._compile(_canonical(data))
        for call in linking.calls_of(flow.program) if functions is not None else ():
            assert functions is not None
            by_node = call.role in ("fn", "worker") and functions.get(call.node.name)
            fn = by_node or functions.get(call.spec.name)
            with flow.program.blaming(call.node):
                if fn is None:
                    hint = did_you_mean(call.spec.name, functions)
                    raise FlowError(f'functions has no "{call.spec.name}".{hint}')
                if isinstance(fn, Behaviour):
                    call.function = LeafFunction(fn)
                else:
                    call.function = (call.node.function_type or Function)(fn, call.spec.version)
                assert call.function is not None
                if reason := call.function.unfit_for(call.spec):
                    raise FlowError(f"{reason}.")
        classes = list(types)
        flow._learn_types(classes)
        with _reading_schemas():
            flow._adopt_models([(schema_of(c), c) for c in classes if issubclass(c, BaseModel)])
        flow._enforce()
        return flow

    def _models(self) -> Iterator[tuple[Fields, type]]:
        if self._input is not None:
            yield self.program.input_schema, self._input
        yield from ((n.spec.form, n.models["form"]) for n in self.program.nodes if n.models)

    def _adopt_models(self, known: list[tuple[Fields, type]]) -> None:
        found: list[Any] = [linking.model_for(self.program.input_schema, known)]
        self._input = found[0]
        for node in self.program.nodes:
            form = getattr(node.spec, "form", None)
            if form and (model := linking.model_for(form, known)):
                node.models["form"] = model
                found.append(model)
        for model in found:
            classes: dict[str, type] = {}
            collect_types(model, classes)
            self.program.types = classes | self.program.types

    @property
    def name(self) -> str:
        return self.program.name

    @property
    def version(self) -> str:
        """The BLAKE3 of the spec. Comments and the bodies of functions are not part of it."""
        return self.program.version

    @property
    def input(self) -> type[BaseModel]:
        if self._input is None:
            raise MissingCode(
                f'The input of flow "{self.name}" has validators of its own, so checking a case '
                "needs the flow's code. Give the flow to the Engine, or pass --flow."
            )
        return self._input

    @cached_property
    def params(self) -> Mapping[str, Any]:
        program = self.program
        return MappingProxyType(
            {name: thaw(v, program.types, no_snapshots) for name, v in program.params.items()}
        )

    @property
    def outcomes(self) -> tuple[str, ...]:
        return tuple(self.program.outcomes)

    @property
    def stored(self) -> bytes:
        """The exact bytes of the spec, as the journal keeps them."""
        return self._stored

    @property
    def root(self) -> Behaviour:
        """A new py_trees copy of the tree."""
        return grow_tree(self.program.root)

    def to_json(self) -> str:
        return msgspec.json.format(self._stored, indent=2).decode()

    def with_params(self, **changes: Any) -> "Flow":
        """The same flow and code with other params, and so another version."""
        data = decode(self._stored)
        for name, value in changes.items():
            if name not in self.params:
                raise InvalidInput(
                    f'Flow "{self.name}" has no param "{name}".{did_you_mean(name, self.params)}'
                )
            data["params"][name] = freeze(value, name, self.program.types)
        data.pop("change", None)  # Its reasons were for the version that had the other params.
        flow = Flow.from_stored(_canonical(data), [self])
        flow._enforce()
        return flow

    def form_of(self, gate: Node) -> type[BaseModel]:
        if "form" not in gate.models:
            raise MissingCode(
                f"The form of {gate.title} has validators of its own, so checking an answer needs "
                "the flow's code. Give the flow to the Engine, or pass --flow."
            )
        return gate.models["form"]

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Flow cannot be pickled or copied. Import it where it is needed.")

    def _repr_svg_(self) -> str:
        """Notebooks show its diagram."""
        return str(import_module("bt_decision.visualize").draw(self).svg())

    def __repr__(self) -> str:
        return f"<Flow {self.name} {self.version[:8]}>"


def require_flow(given: object) -> Flow:
    if not isinstance(given, Flow):
        raise InvalidInput(f"{given!r:.80} is not a Flow.")
    return given


def _canonical(data: Any) -> bytes:
    """One spelling for each definition, so that a flow and its JSON form have one version."""
    return encode(spec.describe(spec.build(data))[0])


@contextmanager
def _reading_schemas() -> Iterator[None]:
    """The schemas of the input and of forms are the one part of a spec that is free JSON."""
    try:
        yield
    except (
        TypeError,
        AttributeError,
        LookupError,
        ValueError,
        NameError,
        RuntimeError,
        SchemaError,
    ) as error:
        raise FlowError(
            f"The schema of the flow's input, or of a form, is malformed: {error}"
        ) from None
