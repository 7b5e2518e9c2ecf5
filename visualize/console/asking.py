"""What routes take: the sender's sight of the store, an id from the path, a posted form."""

from secrets import compare_digest
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Header, Query, Request
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase
from pydantic import AfterValidator

from bt_decision.visualize.console.refusals import Refused
from bt_decision.visualize.console.rendering import cookie_name
from bt_decision.visualize.console.sight import Sight

Id = Annotated[str, AfterValidator(unquote)]
Key = Annotated[str | None, Header(alias="Idempotency-Key", description="Makes a repeat harmless.")]
Limit = Annotated[int, Query(ge=1, le=500)]


class _Holding(SecurityBase):
    """The guard has checked the token. As a security scheme, this says so in the API's document."""

    model = HTTPBearer()
    scheme_name = "HTTPBearer"

    def __init__(self, any_of: tuple[str, ...]) -> None:
        self._any_of = any_of

    async def __call__(self, request: Request) -> Sight:
        sight = Sight(request.app.state.engine, request.scope["btd.user"])
        if self._any_of:
            sight.need(*self._any_of)
        return sight


def holding(*any_of: str) -> Any:
    """The sight of a sender who has one of these rights, or of any sender if none is named."""
    return Depends(_Holding(any_of))


async def _posted(request: Request) -> dict[str, str]:
    form = await request.form(max_files=0)
    fields = {name: v.replace("\r\n", "\n") for name, v in form.items() if isinstance(v, str)}
    expected = request.cookies.get(cookie_name(request, "csrf"), "").encode(errors="replace")
    if not expected or not compare_digest(
        expected, fields.get("csrf", "").encode(errors="replace")
    ):
        raise Refused(
            403,
            "csrf",
            "This form is not from a page of this session. Go back and reload the page.",
        )
    return fields


Posted = Annotated[dict[str, str], Depends(_posted)]
Anyone = Annotated[Sight, holding()]
Reader = Annotated[Sight, holding("read")]
Reviewer = Annotated[Sight, holding("answer")]
Service = Annotated[Sight, holding("work")]
Operator = Annotated[Sight, holding("operate")]
