"""Python values as JSON data and back, exactly.

A *frozen* value is plain JSON data that nobody changes. What JSON lacks is marked with a `$` key:

    {"$decimal": "1.10"}   {"$enum": "gold", "of": "Tier"}   {"$": "Address", "city": "Kyoto"}
    [{"$": "tuple"}, 1, 2]   [{"$": "dict"}, [1, "a"]]   {"$snapshot": "<BLAKE3 of a large value>"}
    {"$param": "blocklist", "of": "<digest of a large param, which the spec holds>"}

Classes are found by name among those that the flow declares. Data never names an import.
"""

import dataclasses
import typing
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, TypeAlias
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
from blake3 import blake3
from pydantic import BaseModel

from bt_decision.core import limits
from bt_decision.core.times import MICROSECOND
from bt_decision.errors import FlowError, InvalidInput

Frozen: TypeAlias = Any
Fields: TypeAlias = dict[str, Any]
Types: TypeAlias = Mapping[str, type]

PLAIN = frozenset({bool, int, float, str})
INLINE_BYTES = 4096
BIGGEST: int = 10**limits.NUMBER_DIGITS
_SMALLEST = -BIGGEST

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode


class Record(dict[str, Any]):
    """Stands in for a model whose class this process does not have."""

    def __hash__(self) -> int:  # type: ignore[override]
        """It may stand in a set, as its frozen model did."""
        return hash(tuple(self))

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def snapshot_id(frozen: Frozen) -> str:
    """The BLAKE3 of a value's canonical JSON."""
    return blake3(msgspec.json.encode(frozen, order="sorted")).hexdigest()


def are_simple(values: Iterable[Any]) -> bool:
    """Whether each value is its own frozen form, and small enough to store inline."""
    for value in values:
        kind = type(value)
        if kind is float:
            if value - value:  # NaN for anything that is not finite.
                return False
        elif kind is int:
            if not _SMALLEST < value < BIGGEST:
                return False
        elif kind is str:
            if len(value) >= INLINE_BYTES or not value.isascii():
                return False
        elif kind is not bool and value is not None:
            return False
    return True


def is_simple(value: object) -> bool:
    return are_simple((value,))


def collect_types(annotation: object, found: dict[str, type]) -> None:
    """Add every enum, model, dataclass and named tuple that an annotation mentions."""
    for part in (typing.get_origin(annotation), *typing.get_args(annotation)):
        if part is not None:
            collect_types(type(part) if isinstance(part, Enum) else part, found)
    if not isinstance(annotation, type) or found.get(annotation.__name__) is annotation:
        return
    if issubclass(annotation, BaseModel):
        inner = [field.annotation for field in annotation.model_fields.values()]
    elif issubclass(annotation, Enum):
        inner = []
    elif (
        dataclasses.is_dataclass(annotation)
        or hasattr(annotation, "_fields")
        or hasattr(annotation, "__total__")
    ):
        inner = list(type_hints(annotation).values())
    else:
        return
    if found.setdefault(annotation.__name__, annotation) is not annotation:
        raise FlowError(f'two different classes are named "{annotation.__name__}". Rename one.')
    for part in inner:
        collect_types(part, found)


def type_hints(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner, include_extras=True)
    except (NameError, TypeError):  # A local class named in a string, or not a plain function.
        return dict(getattr(owner, "__annotations__", {}))


class _Unsavable(Exception):
    def __init__(self, problem: str) -> None:
        self.problem, self.path = problem, ""


def freeze(value: object, key: str, types: Types) -> Frozen:
    """The frozen form of a value. One that would not come back the same is refused, by path."""
    try:
        return _Freezer(types).freeze(value, 0)
    except _Unsavable as refusal:
        raise InvalidInput(
            f'"{key}{refusal.path[:200]}" cannot be saved: {refusal.problem}.'
        ) from None


class _Freezer:
    def __init__(self, types: Types) -> None:
        self.types, self.items, self.characters = types, 0, 0

    def freeze(self, value: Any, depth: int) -> Frozen:
        kind = type(value)
        if kind is str:
            return self._text(value)
        if is_simple(value):
            return value
        if depth >= limits.VALUE_DEPTH:
            raise _Unsavable(f"it is nested more than {limits.VALUE_DEPTH} deep")
        if kind is list:
            return self._items(value, depth)
        if kind is dict or kind is Record:
            if all(type(name) is str and not name.startswith("$") for name in value):
                return self._fields(value, depth)
            return [{"$": "dict"}, *self._items([list(pair) for pair in value.items()], depth)]
        if kind is tuple:
            return [{"$": "tuple"}, *self._items(value, depth)]
        if kind is set or kind is frozenset:
            return [{"$": kind.__name__}, *sorted(self._items(value, depth), key=encode)]
        if self.types.get(kind.__name__) is kind:
            return self._instance(value, depth)
        if kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
            return self.freeze(value.item(), depth + 1)
        return self._scalar(value)

    def _text(self, value: str) -> str:
        self.characters += len(value)
        if self.characters > limits.VALUE_BYTES:
            raise _Unsavable(f"it is larger than {limits.VALUE_BYTES >> 20} MiB")
        try:
            value.isascii() or value.encode()
        except UnicodeEncodeError:
            raise _Unsavable("the text is not valid Unicode") from None
        return value

    def _count(self, items: int) -> None:
        self.items += items
        if self.items > limits.VALUE_ITEMS:
            raise _Unsavable(f"it has more than {limits.VALUE_ITEMS:,} items")

    def _items(self, values: Any, depth: int) -> list[Frozen]:
        self._count(len(values))
        frozen = []
        try:
            for item in values:
                frozen.append(self.freeze(item, depth + 1))
        except _Unsavable as refusal:
            refusal.path = f"[{len(frozen)}]{refusal.path}"
            raise
        return frozen

    def _fields(self, values: Mapping[str, Any], depth: int) -> Fields:
        self._count(len(values))
        frozen = {}
        for name, item in values.items():
            try:
                frozen[self._text(name)] = self.freeze(item, depth + 1)
            except _Unsavable as refusal:
                refusal.path = f".{name.encode(errors='replace').decode()}{refusal.path}"
                raise
        return frozen

    def _instance(self, value: Any, depth: int) -> Fields:
        name = type(value).__name__
        if isinstance(value, Enum):
            return {"$enum": self.freeze(value.value, depth + 1), "of": name}
        if isinstance(value, BaseModel):
            fields = dict(value)
        elif dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        else:
            fields = value._asdict()
        if any(field.startswith("$") for field in fields):
            raise _Unsavable("a model's field name cannot start with $")
        return {"$": name, **self._fields(fields, depth)}

    def _scalar(self, value: Any) -> Fields:
        kind = type(value)
        if kind is float or (isinstance(value, Decimal) and not value.is_finite()):
            raise _Unsavable(f"{value} is not a finite number")
        if isinstance(value, Decimal) or kind is int:
            if kind is int or max(abs(value.adjusted()), len(str(value))) > limits.NUMBER_DIGITS:
                raise _Unsavable(f"the number has more than {limits.NUMBER_DIGITS:,} digits")
            return {"$decimal": str(value)}
        if kind is datetime and isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
            return {"$datetime": value.isoformat(), "of": value.tzinfo.key}
        if kind in (datetime, date) or (kind is time and not isinstance(value.tzinfo, ZoneInfo)):
            return {f"${kind.__name__}": value.isoformat()}
        if kind is timedelta:
            return {"$microseconds": value // MICROSECOND}
        if kind is UUID:
            return {"$uuid": str(value)}
        if kind is bytes:
            return {"$bytes": self._text(b64encode(value).decode())}
        if isinstance(value, Enum | BaseModel | tuple) or dataclasses.is_dataclass(value):
            raise _Unsavable(
                f"the flow does not know the class {kind.__name__}. Name it in the function's "
                "return annotation, or in Flow(types=[...])"
            )
        raise _Unsavable(f"{kind.__name__} is not plain data, a date, a Decimal or a model")


_SCALARS: dict[str, Callable[[Any], Any]] = {
    "$date": date.fromisoformat,
    "$time": time.fromisoformat,
    "$microseconds": lambda count: MICROSECOND * count,
    "$uuid": UUID,
    "$bytes": b64decode,
}
_REFERENCES = ("$snapshot", "$param")
_CONTAINERS = {"tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}


def split_marked(frozen: list[Frozen]) -> tuple[str | None, list[Frozen]]:
    """A frozen list's container mark, if it has one, and its items."""
    if frozen and type(first := frozen[0]) is dict and first.get("$") in _CONTAINERS:
        return first["$"], frozen[1:]
    return None, frozen


def thaw(
    frozen: Frozen,
    types: Types,
    snapshot: Callable[[str], Frozen],
    decimal: type[Decimal] = Decimal,
) -> Any:
    """A fresh Python value. Without its class, a model is a Record and an enum is its value.

    Expressions pass their own `decimal`. For them a UUID is its text, which they can spell.
    """
    if type(frozen) is list and PLAIN.issuperset(map(type, frozen)):
        return frozen.copy()
    if type(frozen) is list:
        mark, items = split_marked(frozen)
        values = [thaw(item, types, snapshot, decimal) for item in items]
        if decimal is not Decimal and mark in ("set", "frozenset"):
            # A set finds by hash, and a float's is not that of the Decimal which it spells.
            return (
                frozenset(values) if all(type(v) in (str, int) for v in values) else tuple(values)
            )
        return _CONTAINERS[mark](values) if mark else values
    if type(frozen) is not dict:
        return frozen
    mark = next(iter(frozen), "")
    if mark == "$" or not mark.startswith("$"):
        fields = {
            name: thaw(item, types, snapshot, decimal)
            for name, item in frozen.items()
            if name != "$"
        }
        return _rebuild(types.get(frozen["$"]), fields) if mark == "$" else fields
    content = frozen[mark]
    if mark == "$decimal":
        return decimal(content)
    if mark in _REFERENCES:
        return thaw(snapshot(content), types, snapshot, decimal)
    if mark == "$uuid" and decimal is not Decimal:
        return content
    if mark == "$datetime":
        return _zoned(datetime.fromisoformat(content), frozen.get("of"))
    if mark == "$enum":
        value = thaw(content, types, snapshot, decimal)
        try:
            return types[frozen["of"]](value)
        except (KeyError, ValueError):  # The class, or this member of it, is gone.
            return value
    return _SCALARS[mark](content)


def _zoned(instant: datetime, zone: str | None) -> datetime:
    if zone is None:
        return instant
    zoned = instant.replace(tzinfo=ZoneInfo(zone))
    return zoned if zoned.utcoffset() == instant.utcoffset() else zoned.replace(fold=1)


def _rebuild(kind: Any, fields: dict[str, Any]) -> Any:
    """Build an instance without its validators: the values passed them once already."""
    if kind is None:
        return Record(fields)
    if issubclass(kind, BaseModel):
        return kind.model_construct(**fields)
    if issubclass(kind, tuple):
        return kind(**fields) if set(fields) == set(kind._fields) else Record(fields)
    instance = object.__new__(kind)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance


def plain(frozen: Frozen, snapshot: Callable[[str], Frozen]) -> Any:
    """Ordinary JSON for people and other programs: the same data without its marks."""
    if type(frozen) is list:
        return [plain(item, snapshot) for item in split_marked(frozen)[1]]
    if type(frozen) is not dict:
        return frozen
    mark = next(iter(frozen), "")
    if mark != "$" and mark.startswith("$"):
        return plain(snapshot(frozen[mark]) if mark in _REFERENCES else frozen[mark], snapshot)
    return {name: plain(item, snapshot) for name, item in frozen.items() if name != "$"}


def no_snapshots(snapshot: str) -> Frozen:
    """The snapshot reader for values that are always inline, such as a flow's params."""
    raise InvalidInput(f"Snapshot {snapshot} is not available here.")
