"""What an agent may return besides a bare value: where its answer came from, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, StringConstraints

T = TypeVar("T")
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


@dataclass(frozen=True)
class Candidate(Generic[T]):
    value: T
    confidence: float


@dataclass(frozen=True)
class Finding(Generic[T]):
    """A signal's value with its provenance. Rules and language models both return one.

    With `candidates` and no `value`, the value is the most confident candidate's, or None if there
    is none. A function annotated `-> Finding[T]` also stores `<key>.confidence` and
    `<key>.candidates`.
    """

    value: T | None = None
    _: KW_ONLY
    confidence: float | None = None
    candidates: Sequence[Candidate[T]] = ()
    model: str | None = None
    prompt: str | None = None
    response: str | None = None
    reasoning: Sequence[str] = ()
    tokens: Mapping[str, int] | None = None


class Alternative(BaseModel, frozen=True):
    option: Text
    pros: list[str] = []
    cons: list[str] = []


class Judgement(BaseModel, frozen=True):
    """A director's choice and its grounds. One without a reason is refused."""

    choice: Any
    reason: Text
    criteria: list[str] = []
    alternatives: list[Alternative] = []
