"""What commands print. Results go to stdout; notes, warnings and progress go to stderr."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, TextIO

from bt_decision.words import visible

# Control characters, line separators, lone surrogates and the marks that reorder text.
_UNSAFE_IN_JSON = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SCALAR = (str, int, float, type(None))
_reserved: list[TextIO] = []


def safe(text: object) -> str:
    """One line of text in which nothing can steer a terminal or pass for another line."""
    return visible(str(text))


def safe_lines(text: object) -> str:
    return "\n".join(map(safe, str(text).split("\n")))


@contextmanager
def reserved_stdout() -> Iterator[None]:
    """Only this module reaches stdout. What users' code and its children print goes to stderr."""
    if _reserved:
        yield
        return
    sys.stdout.flush()
    is_real = sys.stdout is sys.__stdout__
    stream = os.fdopen(os.dup(1), "w", encoding="utf-8") if is_real else sys.stdout
    _reserved.append(stream)
    try:
        if is_real:
            os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _reserved.clear()
        if is_real:
            sys.stdout.flush()
            os.dup2(stream.fileno(), 1)
            with suppress(BrokenPipeError):
                stream.close()


def _write(text: str) -> None:
    print(text, file=_reserved[0] if _reserved else sys.stdout, flush=True)


def print_text(text: object = "") -> None:
    """Print a result. Line breaks are kept, so pass users' text through `safe` first."""
    _write(safe_lines(text))


def print_note(text: object) -> None:
    print(safe_lines(text), file=sys.stderr)


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Show the library's log, which has the tracebacks of flows' functions."""
    import logging

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print_note(self.format(record))

    log, handler = logging.getLogger("bt_decision"), Notes()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _jsonable(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    if isinstance(value, Mapping):
        return dict(value)
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return to_jsonable_python(value, fallback=str, bytes_mode="hex")


def _with_text_keys(value: Any) -> Any:
    """The whole value as plain data, since `json` asks for no help with a key such as a date."""
    if isinstance(value, dict):
        return {_key(key): _with_text_keys(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_text_keys, value))
    return value if isinstance(value, _SCALAR) else _with_text_keys(_jsonable(value))


def _key(key: object) -> object:
    plain = _with_text_keys(key)
    return plain if isinstance(plain, _SCALAR) else json_text(plain)


def json_text(value: object, indent: int | None = None) -> str:
    try:
        text = json.dumps(value, default=_jsonable, ensure_ascii=False, indent=indent)
    except TypeError:
        text = json.dumps(_with_text_keys(value), ensure_ascii=False, indent=indent)
    if "NaN" in text or "Infinity" in text:  # JSON has no such numbers, so they become text.
        text = json.dumps(json.loads(text, parse_constant=str), ensure_ascii=False, indent=indent)
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def print_json(value: object) -> None:
    """Print one JSON document. It may hold dataclasses, models, mappings, dates and Decimals."""
    _write(json_text(value, indent=2))


def moment(value: datetime) -> str:
    return f"{value.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime) and value.tzinfo:
        return moment(value)
    return safe(json_text(value) if isinstance(value, Mapping | list | tuple | bool) else value)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, with numbers to the right. No cell is cut or wrapped."""
    from rich.cells import cell_len

    body = list(rows)
    columns = []
    for at, name in enumerate(header):
        values = [row[at] for row in body]
        is_numeric = all(type(v) in (int, float, Decimal) for v in values if v is not None)
        cells = [safe(name), *map(_cell, values)]
        width = max(map(cell_len, cells))
        cells.insert(1, "-" * width)
        padded = ((cell, " " * (width - cell_len(cell))) for cell in cells)
        columns.append([gap + cell if is_numeric else cell + gap for cell, gap in padded])
    _write("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A bar, if stderr is a terminal. Call what it yields, now and then, with the amount done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        *([MofNCompleteColumn()] if total else []),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(escape(safe(label)), total=total)
        yield lambda done: bar.update(task, completed=done)
