"""Who may use the console, and their keys: tokens, sign-in links and sessions.

A key is 256 random bits, so its plain hash is all that is stored and no stretching is needed.
"""

import json
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from blake3 import blake3

from bt_decision.core.times import duration_micros
from bt_decision.engine.arguments import identifier, names
from bt_decision.errors import Conflict, InvalidInput, did_you_mean
from bt_decision.journal import Journal, Moved
from bt_decision.journal.journal import Row, Statement
from bt_decision.nodes.assignment import person

if TYPE_CHECKING:
    from bt_decision.engine import Engine

RIGHTS = ("read", "answer", "start", "work", "operate")
DEFAULT_RIGHTS = ("read", "answer")

KeyKind = Literal["token", "link", "session"]
LIFETIMES: dict[KeyKind, int] = {"link": duration_micros("1d"), "session": duration_micros("12h")}
_FOREVER = 2**62
_TABLES = (
    "CREATE TABLE IF NOT EXISTS console_users (person TEXT PRIMARY KEY, name TEXT NOT NULL, "
    "roles TEXT NOT NULL, rights TEXT NOT NULL, revoked INTEGER NOT NULL)",
    "CREATE TABLE IF NOT EXISTS console_keys (hash TEXT PRIMARY KEY, person TEXT NOT NULL, "
    "kind TEXT NOT NULL, expires BIGINT NOT NULL)",
)
_INSERT_USER = "INSERT INTO console_users VALUES (?, ?, ?, ?, ?)"
_INSERT_KEY = "INSERT INTO console_keys VALUES (?, ?, ?, ?)"
_DROP_KEYS = "DELETE FROM console_keys WHERE person = ?"


@dataclass(frozen=True, init=False)
class User:
    """`roles` say which gates are theirs to answer, and `rights` what they may do at all."""

    name: str
    roles: tuple[str, ...]
    rights: tuple[str, ...]

    def __init__(
        self, name: str, roles: Iterable[str] = (), rights: Iterable[str] = DEFAULT_RIGHTS
    ) -> None:
        given = names(rights, "A right")
        for right in given:
            if right not in RIGHTS:
                hint = did_you_mean(right, RIGHTS) or f" The rights are {', '.join(RIGHTS)}."
                raise InvalidInput(f'There is no right "{right}".{hint}')
        object.__setattr__(self, "name", identifier(name, "A user's name").strip())
        object.__setattr__(self, "roles", tuple(dict.fromkeys(names(roles, "A role"))))
        object.__setattr__(self, "rights", tuple(right for right in RIGHTS if right in given))

    def may(self, *any_of: str) -> bool:
        return any(right in self.rights for right in any_of)

    def is_called(self, name: str) -> bool:
        return person(name) == person(self.name)


class Users:
    """The users of one store. They live in its journal's database, outside the record."""

    def __init__(self, engine: "Engine") -> None:
        self._journal, self._now = engine._journal, engine._runner.now
        _make_tables(self._journal)

    def add(
        self,
        name: str,
        roles: Iterable[str] = (),
        rights: Iterable[str] = DEFAULT_RIGHTS,
        *,
        replace: bool = False,
    ) -> str:
        """Returns their token, which cannot be shown again. `replace` ends all earlier keys."""
        user = User(name, roles, rights)
        who, token = person(user.name), _new_key()
        row = who, user.name, json.dumps(user.roles), json.dumps(user.rights), 0
        forget = "DELETE FROM console_users WHERE person = ? AND revoked >= ?"
        try:
            self._journal.write(
                [
                    (forget, [(who, int(not replace))]),
                    (_INSERT_USER, [row]),
                    (_DROP_KEYS, [(who,)]),
                    (_INSERT_KEY, [(_hash(token), who, "token", _FOREVER)]),
                ]
            )
        except Moved:
            raise Conflict(
                f'"{user.name}" is a user already. To give them other roles or a new token, '
                "replace them (--replace)."
            ) from None
        return token

    def revoke(self, name: str) -> None:
        """End a user's token, links and sessions at once."""
        who = self._find(name)
        revoke = "UPDATE console_users SET revoked = 1 WHERE person = ?"
        self._journal.write([(revoke, [(who,)]), (_DROP_KEYS, [(who,)])])

    def listed(self) -> list[tuple[User, bool]]:
        """Each user, and whether they are revoked."""
        query = "SELECT name, roles, rights, revoked FROM console_users ORDER BY person"
        return [(_user(row), bool(row[3])) for row in self._journal.read(query)]

    def link(self, name: str) -> str:
        """The path of a link that signs a user in once, within a day."""
        who = self._find(name)
        if any(revoked and user.is_called(name) for user, revoked in self.listed()):
            raise Conflict(f'"{name}" is revoked. Add them again first.')
        return f"/signin?key={self._issue(who, 'link')}"

    def holder(self, key: str, kind: KeyKind) -> User | None:
        rows = self._journal.read(
            "SELECT name, roles, rights FROM console_keys JOIN console_users USING (person) "
            "WHERE hash = ? AND kind = ? AND expires > ? AND revoked = 0",
            (_hash(key), kind, self._now()),
        )
        return _user(rows[0]) if rows else None

    def sign_in(self, key: str) -> str | None:
        """A session for a token's holder, or for a link's, which uses the link up."""
        if user := self.holder(key, "token"):
            return self._issue(person(user.name), "session")
        if user := self.holder(key, "link"):
            # The marker's unique hash lets only one of two requests at the same instant through.
            used = _hash(f"used {key}"), person(user.name), "used", self._now() + LIFETIMES["link"]
            with suppress(Moved):
                return self._issue(used[1], "session", (_INSERT_KEY, [used]), _dropping(key))
        return None

    def sign_out(self, session: str) -> None:
        self._journal.write([_dropping(session)])

    def _issue(self, who: str, kind: KeyKind, *also: Statement) -> str:
        key, now = _new_key(), self._now()
        self._journal.write(
            [
                ("DELETE FROM console_keys WHERE expires <= ?", [(now,)]),
                (_INSERT_KEY, [(_hash(key), who, kind, now + LIFETIMES[kind])]),
                *also,
            ]
        )
        return key

    def _find(self, name: str) -> str:
        known = [user.name for user, _ in self.listed()]
        if person(name) not in map(person, known):
            raise InvalidInput(f'No user is called "{name}".{did_you_mean(name, known)}')
        return person(name)


def copy_users(source: Journal, target: Journal) -> tuple[list[str], list[str]]:
    """Copy users with their keys. Returns who was copied, and whom the target had already."""
    _make_tables(source)
    _make_tables(target)
    present = {who for (who,) in target.read("SELECT person FROM console_users")}
    users = source.read("SELECT person, name, roles, rights, revoked FROM console_users ORDER BY 1")
    keys = source.read("SELECT hash, person, kind, expires FROM console_keys")
    new = {user[0]: user for user in users if user[0] not in present}
    inserts = (_INSERT_USER, list(new.values())), (_INSERT_KEY, [k for k in keys if k[1] in new])
    if new:
        target.write([(statement, rows) for statement, rows in inserts if rows])
    return [user[1] for user in new.values()], [user[1] for user in users if user[0] in present]


def _make_tables(journal: Journal) -> None:
    with suppress(Moved):  # Another process has just made them.
        journal.write([(table, [()]) for table in _TABLES])


def _user(row: Row) -> User:
    return User(row[0], json.loads(row[1]), json.loads(row[2]))


def _new_key() -> str:
    return f"btd_{secrets.token_hex(32)}"


def _hash(key: str) -> str:
    return blake3(key.strip().encode(errors="replace")).hexdigest()


def _dropping(key: str) -> Statement:
    return "DELETE FROM console_keys WHERE hash = ?", [(_hash(key),)]
