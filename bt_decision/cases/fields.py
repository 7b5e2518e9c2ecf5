"""What the input model asks for, and how a column's name may spell it."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from datetime import date
from decimal import Decimal
from difflib import get_close_matches
from enum import Enum
from functools import cached_property, lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AliasChoices, AliasPath, BaseModel

Kind = Literal["text", "number", "date", "bool", "choice", "json"]


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A column's name without its letter case, spacing and punctuation between words."""
    return re.sub(r"[\s_.\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    elif hasattr(annotation, "__supertype__"):  # NewType
        yield from _alternatives(annotation.__supertype__)
    elif hasattr(annotation, "__value__"):  # a `type` statement
        yield from _alternatives(annotation.__value__)
    else:
        yield annotation


def _is(annotation: Any, classes: Any) -> bool:
    origin = get_origin(annotation) or annotation
    return isinstance(origin, type) and issubclass(origin, classes)


class Field:
    """One field of a model, as far as reading its cells is concerned."""

    def __init__(
        self, name: str, annotation: Any, required: bool = False, aliases: Iterable[str] = ()
    ) -> None:
        self.name = name
        self.spellings = [*aliases, name]
        self.required = required
        alternatives = list(_alternatives(annotation))
        self.nullable = NoneType in alternatives
        self.types = [member for member in alternatives if member is not NoneType]

    @cached_property
    def choices(self) -> list[Any]:
        literals = [get_args(member) for member in self.types if get_origin(member) is Literal]
        enums = [member for member in self.types if _is(member, Enum)]
        return [choice for group in literals + enums for choice in group]

    @cached_property
    def kind(self) -> Kind:
        others = [t for t in self.types if get_origin(t) is not Literal and not _is(t, Enum)]
        if not others:
            return "choice"
        if any(_is(t, str | bytes) for t in others):
            return "text"
        if others == [bool]:
            return "bool"
        if any(_is(t, int | float | Decimal) for t in others):
            return "number"
        # pydantic's AwareDatetime, PastDate and the like are not subclasses of date.
        if any(_is(t, date) or re.search(r"pydantic.*Date", repr(t)) for t in others):
            return "date"
        if any(t is Any or _is(t, BaseModel | Collection) or is_dataclass(t) for t in others):
            return "json"
        return "text"

    @cached_property
    def members(self) -> "list[Field]":
        """The fields of a nested model."""
        if len(self.types) != 1 or not _is(self.types[0], BaseModel):
            return []
        model = self.types[0]
        if model.__pydantic_root_model__:
            return []
        return [
            Field(name, info.annotation, info.is_required(), _aliases(info.validation_alias))
            for name, info in model.model_fields.items()
        ]

    @cached_property
    def item(self) -> "Field | None":
        """What a list, set or dict of one type holds."""
        if len(self.types) != 1 or not _is(self.types[0], Collection):
            return None
        arguments = [argument for argument in get_args(self.types[0]) if argument is not ...]
        if len(arguments) != (2 if _is(self.types[0], Mapping) else 1):
            return None
        return Field(self.name, arguments[-1])

    def find(self, name: str) -> "tuple[Field, ...]":
        """The path to the member that a column of this name supplies, or ()."""
        for member in self.members:
            if name in member.spellings:
                return (member,)
        for member in self.members:
            if fold(name) in map(fold, member.spellings):
                return (member,)
        parent, dot, rest = name.partition(".")
        if dot and (start := self.find(parent)) and (end := start[0].find(rest)):
            return start + end
        return ()


def _aliases(alias: str | AliasPath | AliasChoices | None) -> list[str]:
    if isinstance(alias, AliasChoices):
        return [name for choice in alias.choices for name in _aliases(choice)]
    if isinstance(alias, AliasPath):
        return [".".join(map(str, alias.path))]
    return [alias] if alias else []


def near_miss(spellings: Iterable[str], names: Iterable[str]) -> str | None:
    """The name that looks like a slip for one of these spellings, or like it with a unit added."""
    names = list(names)
    folded = {fold(name): name for name in names}
    for wanted in map(fold, spellings):
        for close in get_close_matches(wanted, folded, n=1, cutoff=0.8):
            return folded[close]
        for name in names:
            bare = fold(re.sub(r"[(\[（].*|[*?:#%]", "", name))
            swapped = bare[:1] == wanted[:1] and sorted(bare) == sorted(wanted)
            if swapped:
                return name
    return None
