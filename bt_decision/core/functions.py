"""A user's function: what it asks for, and a digest of its code."""

import dis
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import CodeType, NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin

from blake3 import blake3

from bt_decision.core.calls import Absent, FunctionSpec
from bt_decision.core.values import PLAIN, Fields, type_hints
from bt_decision.errors import FlowError

if TYPE_CHECKING:
    from bt_decision.core.state import RunState

_SAME = PLAIN | {NoneType}


class Function:
    def __init__(
        self,
        fn: Callable[..., Any],
        version: str | None = None,
        keys: Mapping[str, str] | None = None,
    ) -> None:
        self.fn = fn
        self.body = _body(fn)
        code = getattr(self.body, "__code__", None)
        # Changes with the function's code, but not with its comments or its place in the file.
        self.digest: str = getattr(fn, "code_digest", "") or code_digest([code] if code else [])
        # A declared type whose results need no further checking.
        self.simple_result: type | None = None
        name = getattr(fn, "__name__", None) or self.body.__qualname__.removesuffix(".__call__")
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise FlowError(f"{name}() has a yield, so calling it would do nothing. Use return.")
        self.hints = type_hints(self.body)
        try:
            signature = inspect.signature(fn)
        except (TypeError, ValueError):
            raise FlowError(f"{fn!r} does not say what parameters it has. Wrap it.") from None
        parameters: dict[str, Absent] = {}
        bound = fn.keywords if isinstance(fn, partial) else {}
        for parameter in signature.parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise FlowError(
                    f"{name}() has the parameter {parameter}, which cannot be passed by name. "
                    "Name each blackboard key that it needs."
                )
            if parameter.name in bound:
                continue
            if parameter.default is not parameter.empty:
                parameters[parameter.name] = "default"
            else:
                accepts_none = _accepts_none(self.hints.get(parameter.name))
                parameters[parameter.name] = "none" if accepts_none else "wait"
        if unknown := set(keys or ()) - set(parameters):
            raise FlowError(f'args names "{min(unknown)}", which is not a parameter of {name}().')
        text = None if version is None else str(version)
        self.spec = FunctionSpec(name, parameters, dict(keys or {}), text)

    @property
    def returns_nothing(self) -> bool:
        return self.hints.get("return", "") in (None, NoneType, "None")

    def unfit_for(self, spec: FunctionSpec) -> str | None:
        """Why it cannot serve a spec, which may be that of an earlier flow version."""
        if self.spec.version != spec.version:
            needed, given = (
                "no version" if version is None else f"version {version!r}"
                for version in (spec.version, self.spec.version)
            )
            return f"it needs {spec.name}() with {needed}, and the code has it with {given}"
        for name, absent in self.spec.parameters.items():
            if absent != "default" and name not in spec.parameters:
                return f'{self.spec.name}() now needs "{name}", which that version does not pass'
        return None

    def arguments(self, run: "RunState", args: Fields) -> dict[str, Any]:
        """Values that a function can change without changing the blackboard. Do not add to it."""
        wanted = self.spec.parameters
        for name, value in args.items():
            if type(value) not in _SAME or name not in wanted:
                break
        else:
            return args
        return {
            name: value if type(value) in PLAIN else run.thaw(value)
            for name, value in args.items()
            if name in wanted
        }

    def record(self, run: "RunState", key: str, value: Any) -> Fields:
        """A result as it goes into the record. Raises InvalidInput if it cannot be saved."""
        return {"value": run.freeze(value, key), "code": self.digest}


def function_of(
    fn: Callable[..., Any] | None,
    version: str | None = None,
    keys: Mapping[str, str] | None = None,
) -> Function | None:
    return None if fn is None else Function(fn, version, keys)


def spec_of(function: Function | None) -> FunctionSpec | None:
    return None if function is None else function.spec


def _body(fn: Any) -> Any:
    if not callable(fn):
        raise FlowError(
            f"{fn!r:.60} is not a function. Pass the function itself, without calling it."
        )
    while isinstance(fn, partial):
        fn = fn.func
    fn = inspect.unwrap(fn)
    return fn if inspect.isroutine(fn) or inspect.isclass(fn) else type(fn).__call__


def _accepts_none(annotation: Any) -> bool:
    if isinstance(annotation, str):
        return annotation.endswith("None") or annotation.startswith("Optional[")
    if get_origin(annotation) is Annotated:
        return _accepts_none(get_args(annotation)[0])
    return get_origin(annotation) in (Union, UnionType) and NoneType in get_args(annotation)


def code_digest(codes: list[CodeType]) -> str:
    """Of what the instructions do. Their raw bytes would shift when a docstring is added."""
    digest = blake3()
    while codes:
        for instruction in dis.get_instructions(codes.pop()):
            value = instruction.argval
            if isinstance(value, CodeType):
                codes.append(value)
                value = value.co_name
            elif isinstance(value, frozenset):
                value = sorted(map(ascii, value))
            elif type(value) is int:
                value = hex(value)
            digest.update(f"{instruction.opname} {value!a}\n".encode())
    return digest.hexdigest(8)
