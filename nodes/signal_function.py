"""A signal's function: its result is checked against its annotation, and keeps its provenance."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from bt_decision.core.functions import Function
from bt_decision.core.schema import problems
from bt_decision.core.state import RunState
from bt_decision.core.values import PLAIN, Fields
from bt_decision.errors import InvalidInput
from bt_decision.nodes.findings import Finding


class SignalFunction(Function):
    def __init__(
        self,
        fn: Callable[..., Any],
        version: str | None = None,
        keys: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(fn, version, keys)
        returned = self.hints.get("return", Any)
        self.value_type: Any = returned
        if isinstance(returned, str):  # It names a local class, so cannot be resolved.
            self.gives_finding, self.value_type = returned.startswith("Finding"), Any
        else:
            self.gives_finding = (get_origin(returned) or returned) is Finding
            if self.gives_finding:
                self.value_type = next(iter(get_args(returned)), Any)
            elif any(returned is kind for kind in PLAIN):
                self.simple_result = returned

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(self.value_type)
            adapter.rebuild()
        except (PydanticUserError, NameError):  # Not a type that can be saved either.
            return TypeAdapter(Any)
        return adapter

    def record(self, run: RunState, key: str, value: Any) -> Fields:
        if type(value) is Finding:
            return self._record_finding(run, key, value)
        return super().record(run, key, self.checked(value))

    def checked(self, value: Any) -> Any:
        """A dict or list is converted to the declared type. Nothing else is: "0.9" is no float."""
        if self.value_type is Any:
            return value
        if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
            value = value.item()
        is_data = type(value) in (dict, list)
        try:
            valid = self._adapter.validate_python(value, strict=not is_data)
        except ValidationError as error:
            raise InvalidInput(
                f"{self.spec.name}() returned {value!r:.80}, which is not what it declares: "
                f"{problems(error)}"
            ) from None
        return valid if is_data else value

    def _record_finding(self, run: RunState, key: str, finding: Finding[Any]) -> Fields:
        ranked = sorted(
            (
                {"value": self.checked(c.value), "confidence": _share(c.confidence)}
                for c in finding.candidates
            ),
            key=lambda candidate: -candidate["confidence"],
        )
        value, confidence = finding.value, finding.confidence
        if value is not None:
            value = self.checked(value)
        elif ranked:
            value = ranked[0]["value"]
            confidence = ranked[0]["confidence"] if confidence is None else confidence
        provenance = {
            "model": finding.model,
            "prompt": finding.prompt,
            "response": finding.response,
            "reasoning": list(finding.reasoning),
            "tokens": dict(finding.tokens or {}),
        }
        return {
            **super().record(run, key, value),
            "confidence": None if confidence is None else _share(confidence),
            "candidates": run.freeze(ranked, f"{key}.candidates"),
            **{name: run.freeze(part, name) for name, part in provenance.items() if part},
        }


def _share(confidence: Any) -> float:
    if isinstance(confidence, str) or not 0 <= float(confidence) <= 1:
        raise InvalidInput(f"a confidence must lie between 0 and 1, not {confidence!r:.40}")
    return float(confidence)
