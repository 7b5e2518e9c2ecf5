"""Tell a file's format, and open it as a table."""

import re
from collections.abc import Callable
from pathlib import Path

from bt_decision.cases.delimited import open_delimited
from bt_decision.cases.layout import Wanted
from bt_decision.cases.parquet import open_parquet
from bt_decision.cases.records import open_json, open_json_lines
from bt_decision.cases.table import MAX_COLUMNS, ReadOptions, Table
from bt_decision.cases.workbook import open_workbook
from bt_decision.errors import CaseFileError

_Opener = Callable[[Path, Wanted, ReadOptions], Table]
_BY_SIGNATURE: dict[bytes, _Opener] = {
    b"PAR1\x15": open_parquet,
    b"PK\x03\x04\x14": open_workbook,
}
_BY_SUFFIX: dict[str, _Opener] = {
    ".json": open_json,
    ".jsonl": open_json_lines,
    ".ndjson": open_json_lines,
    ".parquet": open_parquet,
    ".xlsx": open_workbook,
    ".xlsm": open_workbook,
    ".xls": open_workbook,
    ".ods": open_workbook,
}
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY", b"7z\xbc\xaf")


def open_table(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    table = _opener(path)(path, wanted, options)
    if len(table.names) > MAX_COLUMNS:
        raise CaseFileError(f"the header has more than the limit of {MAX_COLUMNS:,} columns.")
    return table


def _opener(path: Path) -> _Opener:
    if path.is_dir():
        raise CaseFileError("that is a folder. Name one file of cases.")
    if path.exists() and not path.is_file():
        raise CaseFileError("not a regular file. Cases are read twice, so save them to one first.")
    with path.open("rb") as file:
        start, suffix = file.read(256), path.suffix.lower()
    if not start:
        raise CaseFileError("the file is empty.")
    if start.startswith(_COMPRESSED) or suffix == ".zip":
        raise CaseFileError("the file is compressed. Unpack it first.")
    if known := _BY_SIGNATURE.get(start[:5]) or _BY_SUFFIX.get(suffix):
        return known
    return open_json if _JSON_START.match(start) else open_delimited
