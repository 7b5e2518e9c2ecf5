"""Random values that fit a JSON Schema, drawn around those that the flow compares them with."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from random import Random
from typing import Any
from uuid import UUID

from bt_decision.analysis.simulation.thresholds import Address, Scale, scale_of
from bt_decision.core.program import Program
from bt_decision.core.schema import Shape
from bt_decision.core.values import Fields

_DEEPEST = 4
_ABSENT_SHARE = 0.1
_HINTED_SHARE = 0.25
_ANY: Fields = {"type": "integer"}


class Sampler:
    def __init__(
        self, program: Program, hints: dict[Address, list[Any]], random: Random, now: datetime
    ) -> None:
        self.program, self.hints, self.random, self.now = program, hints, random, now
        self._definitions = program.input_schema.get("$defs", {})
        self._shapes: dict[int, tuple[Fields, Shape]] = {}
        self._scales: dict[tuple[Address, int], tuple[Scale, list[int]]] = {}

    def case(self) -> Fields:
        return self._object(self.program.input_schema, ())

    def _object(self, schema: Fields, at: Address) -> Fields:
        fields = schema.get("properties", {})
        return {name: self.value(field, (*at, name)) for name, field in fields.items()}

    def value(self, outer: Fields, at: Address) -> Any:
        random, hints = self.random, self.hints.get(at, [])
        if id(outer) not in self._shapes:
            self._shapes[id(outer)] = outer, Shape(outer, self._definitions)
        shape = self._shapes[id(outer)][1]
        is_absent = shape.optional and (len(at) > _DEEPEST or random.random() < _ABSENT_SHARE)
        if is_absent or not shape.choices:
            return None
        schema = random.choice(shape.choices)
        kind = schema.get("type")
        if listed := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
            return random.choice(listed)
        if (example := self.example(schema)) is not None:
            if (given := outer.get("examples")) and self._coin():
                return random.choice(given)
            return self._ordered(example, schema, at)
        if kind == "boolean":
            return self._coin()
        if kind == "object":
            inner = {a[len(at)] for a in self.hints if a[: len(at)] == at and len(a) > len(at)}
            values = schema.get("additionalProperties")
            free = {} if "properties" in schema else values if isinstance(values, dict) else _ANY
            extra = {name: self.value(free, (*at, name)) for name in sorted(inner, key=str) if free}
            return self._object(schema, at) | extra
        if kind == "array":
            return self._array(schema, at)
        known = [*hints, *outer.get("examples", ()), *filter(None, [outer.get("default")])]
        if known and ("pattern" in schema or random.random() < 0.75):
            return random.choice(known)
        return self._text(schema, at)

    def example(self, schema: Fields) -> Any:
        """A value of the schema's type, if that type is ordered."""
        aware = self.now if schema.get("x-aware") else self.now.replace(tzinfo=None)
        by_format = {"decimal": Decimal(0), "date": self.now.date(), "date-time": aware}
        by_format |= {"duration": timedelta(days=1)}
        by_type = {"integer": 0, "number": 0.0}.get(str(schema.get("type")))
        return by_format.get(schema.get("format", ""), by_type)

    def _ordered(self, example: Any, schema: Fields, at: Address) -> Any:
        random = self.random
        if (at, id(schema)) not in self._scales:
            made = scale_of(example, schema, self.hints.get(at, ()))
            assert made is not None
            self._scales[at, id(schema)] = made, made.around(self.hints.get(at, ()))
        scale, marks = self._scales[at, id(schema)]
        if marks and random.random() < _HINTED_SHARE:
            return scale.value_at(random.choice(marks))
        low, high = map(scale.clamped, self._range(example, scale, marks))
        return scale.value_at(random.randint(low, high))

    def _range(self, example: Any, scale: Scale, marks: list[int]) -> tuple[int, int]:
        """The schema's bounds; else twice the thresholds; else any order of magnitude."""
        if isinstance(example, date):
            here = scale.step_of(example)
            year = scale.step_of(example + timedelta(days=365)) - here
            return min(marks, default=here) - year, max(marks, default=here - year // 2) + year // 2
        if scale.low is not None and scale.high is not None and (not marks or self._coin()):
            return scale.low, scale.high
        size = scale.step_of(example + type(example)(1)) * 10 ** self.random.randint(0, 5)
        low, high = (min(0, 2 * min(marks)), max(2 * max(marks), 2)) if marks else (0, size)
        if scale.low is not None and scale.low > low:
            low, high = scale.low, max(high, scale.low + high - low)
        if scale.high is not None and scale.high < high:
            low, high = min(low, scale.high - size) if scale.low is None else low, scale.high
        return low, high

    def _coin(self) -> bool:
        return self.random.random() < 0.5

    def _array(self, schema: Fields, at: Address) -> list[Any]:
        if "prefixItems" in schema:
            return [self.value(item, (*at, n)) for n, item in enumerate(schema["prefixItems"])]
        least = schema.get("minItems", 0)
        most = least if len(at) > _DEEPEST else min(schema.get("maxItems", least + 3), least + 3)
        items = schema.get("items", _ANY)
        values = [self.value(items, (*at, n)) for n in range(self.random.randint(least, most))]
        # `"urgent" in tags` compares the list itself with one item.
        if self.hints.get(at) and values and self._coin():
            values[0] = self.random.choice(self.hints[at])
        return values

    def _text(self, schema: Fields, at: Address) -> Any:
        random, form = self.random, schema.get("format")
        if form == "uuid":
            return UUID(int=random.getrandbits(128), version=4)
        if form == "time":
            return time(random.randrange(24), random.randrange(60))
        word = f"{at[-1]}-{random.randrange(10_000)}"
        text = {"email": f"{word}@example.com", "uri": f"https://example.com/{word}"}.get(
            form or ""
        )
        return text or word.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
