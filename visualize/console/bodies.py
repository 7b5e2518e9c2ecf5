"""The JSON that the API takes and gives. No request names who acts: that is whoever sent it."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field, StrictInt

MOST_CASES = 1_000


class _Request(BaseModel, extra="forbid"):
    pass


class Start(_Request):
    flow: str
    case: dict[str, Any]
    id: str | StrictInt | None = Field(None, description="Starting an id again returns that run.")


class StartMany(_Request):
    flow: str
    cases: list[dict[str, Any]] = Field(max_length=MOST_CASES)
    id_field: str | None = Field(
        None, description="The field with each case's id. Starting an id again returns that run."
    )


class Reason(_Request):
    reason: str | None = None


class Answer(Reason):
    option: str
    form: dict[str, Any] | None = None
    seen: str | None = Field(None, description="The wait's `seen`: refuses if the facts changed.")


class Event(_Request):
    event: str
    payload: Any = None


class Facts(Reason):
    facts: dict[str, Any]


class Result(_Request):
    result: Any = None


class Failure(_Request):
    error: str


class Settlement(Reason, strict=True):
    happened: bool
    result: Any = None


class Wait(BaseModel):
    """`facts`, `seen`, `args` and `idempotency_key` go to readers, and to whoever is to end it."""

    id: str
    run_id: str
    flow: str
    kind: str
    node: str
    item: list[int]
    what: str
    opened_at: datetime
    due: datetime | None
    options: list[str]
    roles: list[str]
    reviewers: list[str]
    voters: list[str]
    claimed_by: str | None
    facts: dict[str, Any] | None = None
    seen: str | None = None
    form: dict[str, Any] | None = Field(None, description="The JSON Schema of the gate's form.")
    args: dict[str, Any] | None = None
    idempotency_key: str | None = None


class RunLine(BaseModel):
    id: str
    flow: str
    version: str
    status: str
    outcome: str | None
    started_at: datetime


class Run(RunLine):
    """`proposed`, `error` and `blackboard` go to readers alone."""

    waits: list[Wait]
    proposed: str | None = None
    error: str | None = None
    blackboard: dict[str, Any] | None = None


class Started(BaseModel):
    items: list[RunLine] = Field(description="In the order of the cases.")


class Runs(BaseModel):
    items: list[RunLine]
    next: str | None = Field(description="Pass it as `after` for the next page.")


class Waits(BaseModel):
    items: list[Wait]
    next: str | None = Field(description="Pass it as `after` for the next page.")


class Problem(BaseModel):
    error: str = Field(description="A stable code, such as wait_expired.")
    message: str
