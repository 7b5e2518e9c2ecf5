"""Spreadsheet workbooks, through calamine."""

import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from bt_decision.cases.header import HEAD_LINES, Header, find_header, no_header
from bt_decision.cases.layout import Wanted
from bt_decision.cases.table import (
    CHUNK_ROWS,
    MAX_LOADED,
    Cell,
    Chunk,
    ReadOptions,
    Table,
    quoted,
    to_cell,
)
from bt_decision.errors import CaseFileError, did_you_mean


def open_workbook(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    found: list[tuple[Header, Any]] = []
    for sheet in _sheets(path, options.sheet):
        head = islice(_rows(sheet), (options.header_line or 0) + HEAD_LINES)
        if header := find_header(enumerate(head, 1), wanted, options.header_line):
            found.append((header, sheet))
    if not found:
        raise no_header(options.header_line)
    header, sheet = max(found, key=lambda candidate: candidate[0].score)
    # A sheet with a misspelt column is still a sheet of cases, and must not be passed over.
    rivals = [quoted(other.name) for rival, other in found if rival.score * 2 >= header.score > 0]
    if len(rivals) > 1:
        raise CaseFileError(f"the sheets {', '.join(rivals)} may hold cases. Choose with --sheet.")

    def chunks() -> Iterator[Chunk]:
        remaining, first = islice(_rows(sheet), header.line, None), header.line + 1
        while rows := list(islice(remaining, CHUNK_ROWS)):
            yield Chunk(range(first, first + len(rows)), list(zip(*rows, strict=True)))
            first += len(rows)

    advice = "If that is not its header, give --header-line or --sheet."
    return Table(header.names, chunks, "row", advice=advice)


def _sheets(path: Path, chosen: str | None) -> list[Any]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_LOADED:
                    raise CaseFileError(
                        f"a workbook is limited to {MAX_LOADED:,} bytes unpacked. Save it as CSV."
                    )
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if chosen is not None and chosen not in book.sheet_names:
                raise CaseFileError(
                    f"no sheet {quoted(chosen)}.{did_you_mean(chosen, book.sheet_names)} "
                    f"The workbook has {', '.join(map(quoted, book.sheet_names))}."
                )
            visible = [
                sheet.name
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
            return [
                book.get_sheet_by_name(name, load_merged_cells=False)
                for name in ([chosen] if chosen else visible)
            ]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise CaseFileError(
            f"not a readable workbook: {error}. Save it again as xlsx or CSV, with no password."
        ) from None


def _rows(sheet: Any) -> Iterator[list[Cell]]:
    from python_calamine import CellError

    if sheet.start is not None:
        for row in sheet.iter_rows(preserve_errors=True):
            yield [cell.value if type(cell) is CellError else to_cell(cell) for cell in row]
