"""What routes take: the sender's sight of the store, an id from the path, a posted form."""

from secrets import compare_digest
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Request
from pydantic import AfterValidator

from bt_decision.visualize.console.refusals import Refused
from bt_decision.visualize.console.rendering import cookie_name
from bt_decision.visualize.console.sight import Sight

Id = Annotated[str, AfterValidator(unquote)]


def holding(*any_of: str) -> Any:
    """The sight of a sender who has one of these rights, or of any sender if none is named."""

    async def sight_of(request: Request) -> Sight:
        sight = Sight(request.app.state.engine, request.scope["btd.user"])
        if any_of:
            sight.need(*any_of)
        return sight

    return Depends(sight_of)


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
Operator = Annotated[Sight, holding("operate")]
