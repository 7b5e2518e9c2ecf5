"""From a cell to what pydantic is given for its field."""

import re
from decimal import Decimal
from enum import Enum
from typing import Any

from bt_decision.cases.fields import Field, Kind, near_miss
from bt_decision.cases.ids import normal_form
from bt_decision.cases.notation import (
    IN_JSON,
    ORDERS,
    PLAIN_DATE,
    PLAIN_FRACTION,
    PLAIN_WHOLE,
    Conventions,
    agreed,
    date_readings,
    number_readings,
    tidy,
    to_ascii,
    unpacked,
)
from bt_decision.cases.table import MAX_CELL, Cell, from_json, quoted, to_cell

_SHEET_ERROR = re.compile(r"#(?:N/A|(?:DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!|NAME\?|#{3,})")
_UNPAIRED = re.compile("[\ud800-\udfff]")
# Short, in ASCII, unpadded, and neither a spreadsheet error nor a guarded formula.
PLAIN_TEXT = r"(?![ #'])[ -~]{1,1000}+(?<! )"


def value_pattern(kind: Kind, conventions: Conventions) -> str:
    """Matches cells that are their own value for this kind of field."""
    number = f"{PLAIN_FRACTION}|{PLAIN_WHOLE}" if conventions.decimal == "." else PLAIN_WHOLE
    return {"number": number, "date": PLAIN_DATE, "text": PLAIN_TEXT}.get(kind, "(?!)")


def read_text(cell: Cell) -> str:
    """The text of a cell that is put to use. Raises ValueError, with a message for people."""
    text = tidy(cell)
    if len(text) > MAX_CELL:
        raise ValueError(f"the cell is over the limit of {MAX_CELL:,} characters.")
    if _SHEET_ERROR.fullmatch(text):
        raise ValueError(f"{quoted(text)} is a spreadsheet error. Repair or clear the cell.")
    if _UNPAIRED.search(text):
        raise ValueError(f"{quoted(text)} holds half of a Unicode character.")
    return text


def read_value(cell: Cell, field: Field, conventions: Conventions) -> Any:
    """The value, or None for a blank. Text in no known notation is left to the model to judge."""
    text = read_text(cell)
    if not text:
        return None
    if field.kind == "number":
        return _number(text, conventions if isinstance(cell, str) else IN_JSON)
    if field.kind == "date":
        return _date(text, conventions)
    if field.kind == "bool":
        return normal_form(cell, conventions)
    if field.kind == "choice":
        return _choice(text, field, conventions)
    if field.kind == "json" and text[0] in "[{":
        try:
            return _structure(from_json(text), field, conventions._replace(decimal="."))
        except RecursionError:
            raise ValueError("the JSON is nested too deeply.") from None
        except ValueError as error:
            raise ValueError(f"in the JSON {quoted(text)}: {error}") from None
    return text


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _number(text: str, conventions: Conventions) -> str:
    readings = number_readings(text)
    plain = agreed(readings, conventions.decimal)
    if plain is None:
        if readings:
            raise ValueError(
                f'{quoted(text)} does not fit the decimal mark "{conventions.decimal}". '
                "Correct the cell, or give --decimal."
            )
        if _is_float(text) or text.lower().lstrip("+-").startswith(("nan", "snan")):
            raise ValueError(f"{quoted(text)} is not a usable number. Leave a missing one blank.")
        return text
    if "e" in plain.lower():
        if Decimal(plain).adjusted() > 307:
            raise ValueError(f"{quoted(text)} is too large.")
        return format(Decimal(plain), "f")
    return plain


def _date(text: str, conventions: Conventions) -> str:
    text = unpacked(text)
    readings = date_readings(text, conventions.short_years)
    if plain := agreed(readings, conventions.date_order):
        return plain
    if len(conventions.date_order) > 1 and len(readings) > 1:
        raise ValueError(f"{quoted(text)} could be day first or month first. Give --date-order.")
    if readings:
        raise ValueError(
            f"{quoted(text)} does not fit the date order {' or '.join(conventions.date_order)}. "
            "Correct the cell, or give --date-order."
        )
    if date_readings(text, short_years=ORDERS):
        raise ValueError(
            f"{quoted(text)} has a two-digit year. Write it in full, or give --date-order to read "
            "it as one of 1969 to 2068."
        )
    if _is_float(text):  # pydantic would take it for seconds since 1970
        raise ValueError(
            f"{quoted(text)} is a number, not a date. If it is a spreadsheet's serial number, "
            "format the column as dates."
        )
    return text


def loosely(text: str, conventions: Conventions = IN_JSON) -> str:
    """One spelling for a value in any notation, width and letter case."""
    return normal_form(to_ascii(text), conventions).casefold()


def _choice(text: str, field: Field, conventions: Conventions) -> Any:
    spellings = [
        (to_cell(choice.value if isinstance(choice, Enum) else choice), choice)
        for choice in field.choices
    ]
    exact = [choice for spelling, choice in spellings if spelling == text]
    loose = loosely(text, conventions)
    fitting = exact or [choice for spelling, choice in spellings if loosely(str(spelling)) == loose]
    return fitting[0] if len(fitting) == 1 else text


def _structure(value: Any, field: Field | None, conventions: Conventions) -> Any:
    """Hold what is inside a JSON cell to the same rules as cells."""
    if isinstance(value, list):
        return [_structure(item, field and field.item, conventions) for item in value]
    if isinstance(value, dict):
        if field and field.members:
            return _members(value, field, conventions)
        return {k: _structure(v, field and field.item, conventions) for k, v in value.items()}
    if field is None or field.kind == "json" or value == "":
        return float(value) if isinstance(value, Decimal) else value
    return read_value(to_cell(value), field, conventions)


def _members(members: dict[str, Any], model: Field, conventions: Conventions) -> dict[str, Any]:
    known = {key: path[0] for key in members if len(path := model.find(key)) == 1}
    if len(set(known.values())) < len(known):
        raise ValueError("two keys give the same field.")
    for field in model.members:
        if field not in known.values() and (
            slip := near_miss(field.spellings, members.keys() - known.keys())
        ):
            raise ValueError(f'{quoted(slip)} looks like a misspelling of "{field.spellings[0]}".')
    values = {
        field.name: _structure(members[key], field, conventions) for key, field in known.items()
    }
    return complete({name: v for name, v in values.items() if v not in (None, "")}, model)


def complete(values: dict[str, Any], model: Field) -> dict[str, Any]:
    """Fill in the blank fields that have no default but can do without a value."""
    for field in model.members:
        if field.required and field.name not in values:
            if field.nullable:
                values[field.name] = None
            elif field.members:
                values[field.name] = {}
        if field.members and isinstance(values.get(field.name), dict):
            complete(values[field.name], field)
    return values
