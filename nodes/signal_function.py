"""A signal's function: its result is checked against its annotation, and keeps its provenance."""

from functools import cached_property
from typing import Any, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from bt_decision.core.functions import Function
from bt_decision.core.schema import problems
from bt_decision.core.state import RunState
from bt_decision.core.values import PLAIN, Fields, is_simple
from bt_decision.errors import InvalidInput
from bt_decision.nodes.findings import Finding


class SignalFunction(Function):
    @cached_property
    def gives_finding(self) -> bool:
        returned = self.hints.get("return")
        if isinstance(returned, str):
            return returned.startswith("Finding")
        return (get_origin(returned) or returned) is Finding

    @cached_property
    def value_type(self) -> Any:
        returned = self.hints.get("return", Any)
        if isinstance(returned, str):
            return Any
        return next(iter(get_args(returned)), Any) if self.gives_finding else returned

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(self.value_type)
            adapter.rebuild()
        except (PydanticUserError, NameError):  # Not a type that can be saved either.
            return TypeAdapter(Any)
        return adapter

    def record(self, run: RunState, key: str, value: Any) -> Fields:
        kind = type(value)
        if kind is self.value_type and kind in PLAIN and is_simple(value):
            return {"value": value, "code": self.digest}
        if kind is Finding:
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
