"""Who may answer a human gate."""

import unicodedata
from collections.abc import Sequence

from msgspec import Struct

from bt_decision.core.node import Name
from bt_decision.core.times import Duration, duration_text
from bt_decision.core.values import Fields


class EscalationSpec(Struct, omit_defaults=True, forbid_unknown_fields=True):
    after: str
    roles: list[Name] = []
    reviewers: list[Name] = []


class Escalation:
    """`after` the gate opened, others may answer it too. With nobody named, it is a reminder."""

    def __init__(
        self,
        after: Duration,
        role: str | Sequence[str] | None = None,
        reviewers: str | Sequence[str] | None = None,
    ) -> None:
        self.spec = EscalationSpec(duration_text(after), names(role), names(reviewers))


def names(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        return []
    return [given] if isinstance(given, str) else list(given)


def person(name: str) -> str:
    """Letter case and spacing do not make a second person."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def group(roles: Sequence[str], reviewers: Sequence[str]) -> Fields:
    """People who have one of the roles, if any is given, and are named, if anyone is."""
    return {"roles": list(roles), "reviewers": list(reviewers)}


def includes(groups: Sequence[Fields], by: str, roles: Sequence[str]) -> bool:
    return any(
        (not one["roles"] or set(one["roles"]) & set(roles))
        and (not one["reviewers"] or person(by) in map(person, one["reviewers"]))
        for one in groups
    )


def describe(groups: Sequence[Fields]) -> str:
    def one(people: Fields) -> str:
        named, roles = " or ".join(people["reviewers"]), " or ".join(people["roles"])
        if named:
            return f"{named} (as {roles})" if roles else named
        return f"the role {roles}" if roles else "anyone"

    return ", or ".join(map(one, groups))


def refusal(detail: Fields, by: str, roles: Sequence[str]) -> str | None:
    """Why this person cannot act on an open gate now, if they cannot."""
    if not includes(detail["groups"], by, roles):
        wants_role = any(one["roles"] for one in detail["groups"])
        given = f", and they gave {', '.join(roles) or 'no role'}" if wants_role else ""
        return f"it is assigned to {describe(detail['groups'])}{given}"
    if person(by) == detail.get("excluded"):
        return "whoever starts a run cannot answer it"
    if any(person(voter) == person(by) for voter, _ in detail.get("votes", ())):
        return "they have answered already, and one person counts once"
    if detail.get("holder") and person(detail["holder"]) != person(by):
        return f"{detail['holder']} has claimed it"
    return None
