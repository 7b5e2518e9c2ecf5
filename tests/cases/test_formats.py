"""The same cases, saved in every way, give the same inputs under the same ids."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import count
from pathlib import Path

import duckdb
import openpyxl
import pytest
from pydantic import BaseModel, create_model

from bt_decision.cases import ReadOptions, read_cases
from bt_decision.errors import CaseFileError

SHARED = Path(__file__).parents[3] / "shared" / "data"


class Loan(BaseModel):
    name: str
    loan_amount: int
    rate: Decimal
    applied: date
    owner: bool


HEADER = "name,loan_amount,rate,applied,owner\n"
ROWS = "山田太郎,12500,1.234,2026-01-02,true\nBo Chen,-300,1234.5,2026-03-25,false\n"
CLEAN = HEADER + ROWS
VALUES = [
    ["山田太郎", 12500, 1.234, date(2026, 1, 2), True],
    ["Bo Chen", -300, 1234.5, date(2026, 3, 25), False],
]
RECORDS = [dict(zip(Loan.model_fields, row, strict=True)) for row in VALUES]
COLUMNS = {name: [record[name] for record in RECORDS] for name in Loan.model_fields}
LINES = "\n".join(json.dumps(record, default=str) for record in RECORDS)
SAVED = {
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf-16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16-without-bom.csv": CLEAN.encode("utf-16-be"),
    "shift-jis.csv": CLEAN.encode("cp932"),
    "windows.csv": CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "title.csv": "Loans for March,,,,\nname,Q1\n\n" + CLEAN,
    "blank-rows.csv": HEADER + "\n,,,,\n \n\xa0,,,,\n" + ROWS + ",,,,\n\n",
    "header-case.csv": " NAME ,Loan Amount,Rate,Applied,OWNER\n" + ROWS,
    "spare-delimiter.csv": HEADER + ROWS.replace("\n", ",\n"),
    "joined.csv": HEADER + ROWS.replace("\n", "\n" + HEADER, 1),
    "index-column.csv": "," + HEADER + "0," + ROWS.replace("\n", "\n1,", 1),
    "german.csv": "sep=;\nowner;name;loan_amount;rate;applied\n"
    "TRUE;山田太郎;12.500;1,234;02.01.2026\nFALSE;Bo Chen;300-;1.234,50;25.03.2026\n",
    "american.csv": HEADER + '山田太郎,"12,500",1.234,1/2/2026,Yes\n'
    'Bo\xa0Chen ,(300),"1,234.50",3/25/2026,No\n',
    "typed.csv": HEADER + "山田太郎,１２５００,1.234,2026年1月2日,true\n"
    'Bo Chen,−3e2,1 234.5,"March 25, 2026",false\n',
    "list.json": json.dumps(RECORDS, default=str, indent=2),
    "wrapped.json": json.dumps({"count": 2, "cases": RECORDS}, default=str),
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "reply.json": json.dumps({"errors": [], "result": {"cases": RECORDS}}, default=str),
    "table.json": json.dumps({"schema": {"fields": [{"name": "a"}]}, "data": RECORDS}, default=str),
    "columns.json": json.dumps(COLUMNS, default=str),
    "pandas.json": json.dumps({k: dict(enumerate(v)) for k, v in COLUMNS.items()}, default=str),
    "lines.txt": LINES,
    "list": json.dumps(RECORDS, default=str, indent=2),
    "list.jsonl": json.dumps(RECORDS, default=str),
}


def essence(rows):
    return [(row.id, row.input) for row in rows]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_clean_file_gives_the_values_that_it_shows(read):
    assert [(row.line, row.input) for row in read(CLEAN, Loan)] == [
        (2, Loan(**RECORDS[0])),
        (3, Loan(**RECORDS[1])),
    ]


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_equals_the_clean_one(read, name):
    assert essence(read(SAVED[name], Loan, name)) == essence(read(CLEAN, Loan))


def test_a_workbook_equals_the_clean_file_and_counts_rows_as_the_sheet_does(read, tmp_path):
    table = [[], [None, "Loans"], *([None, *row] for row in [list(Loan.model_fields), *VALUES])]
    rows = list(read_cases(workbook(tmp_path / "a.xlsx", notes=[["Read me"]], loans=table), Loan))
    assert essence(rows) == essence(read(CLEAN, Loan))
    assert [row.line for row in rows] == [4, 5]


def test_two_sheets_of_cases_need_a_choice(tmp_path):
    header = list(Loan.model_fields)
    path = workbook(tmp_path / "a.xlsx", jan=[header, VALUES[0]], feb=[header, VALUES[1]])
    with pytest.raises(CaseFileError, match=r'"jan", "feb".*--sheet'):
        read_cases(path, Loan)
    [case] = read_cases(path, Loan, options=ReadOptions(sheet="feb"))
    assert case.input.name == "Bo Chen"


def test_an_object_of_lists_is_one_case_if_the_model_asks_for_lists(read):
    [case] = read('{"tags": ["a", "b"]}', create_model("Tagged", tags=list[str]), "a.json")
    assert case.input.tags == ["a", "b"]


def test_a_spreadsheet_error_is_not_read_as_a_blank(tmp_path):
    path = workbook(tmp_path / "a.xlsx", a=[["debt"], ["#DIV/0!"]])
    [bad] = read_cases(path, create_model("Debt", debt=(float, 0)))
    assert str(bad).startswith('row 2, column "debt": "#DIV/0!" is a spreadsheet error')


def test_parquet_equals_the_clean_file(read, save, tmp_path):
    path = tmp_path / "loans [1].parquet"
    duckdb.sql(f"copy (from '{save(CLEAN)}') to '{path}'")
    assert essence(read_cases(path, Loan)) == essence(read(CLEAN, Loan))


def test_parquet_types_arrive_exactly(tmp_path):
    class Typed(BaseModel):
        small: float
        money: Decimal
        gap: float | None
        seen: datetime
        counts: dict[str, list[int]]

    path = tmp_path / "typed.parquet"
    duckdb.sql(f"""copy (select 0.1::float small, 12345678901234567890.123 money, 'nan'::double gap,
        '2026-01-02 10:00:00+09'::timestamptz seen, {{'a': [1, 2]}} counts) to '{path}'""")
    [case] = read_cases(path, Typed)
    assert case.input == Typed(
        small=0.1,
        money="12345678901234567890.123",
        gap=None,
        seen=datetime(2026, 1, 2, 1, tzinfo=UTC),
        counts={"a": [1, 2]},
    )


def test_an_encoding_is_found_from_text_late_in_the_file(read):
    text = "name\n" + "Bo Chen\n" * 10_000 + "山田太郎\n"
    rows = read(text.encode("cp932"), create_model("Named", name=str))
    assert rows[-1].input.name == "山田太郎"


@pytest.mark.parametrize(("name", "encoding"), [("Hélène", "cp1252"), ("Αθήνα", "cp1253")])
def test_an_uncertain_encoding_is_asked_for(read, name, encoding):
    content, model = f"name\n{name}\n".encode(encoding), create_model("Named", name=str)
    with pytest.raises(CaseFileError, match=f'--encoding {encoding} reads "{name}"'):
        read(content, model)
    assert read(content, model, encoding=encoding)[0].input.name == name


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "\n \n", "empty"),
        ("a.csv", CLEAN.encode() + b"\xff,1,1,2026-01-01,no\n", "line 4 is not valid utf-8"),
        ("a.csv", CLEAN + "x" * 4_100_000, "line 4 is longer than the limit"),
        ("a.csv", CLEAN + '"' + ROWS * 3_000, "line 4: a cell is over the limit"),
        ("a.json", '[{"name": 1},]', "line 1, character 1.: not valid JSON: a comma has nothing"),
        ("a.json", '// March\n[{"name": 1}]', "JSON has no comments"),
        ("a.json", '```json\n[{"name": 1}]\n```', "Markdown fence"),
        ("a.json", "[{'name': 1}]", "double quotes"),
        ("a.json", '[{"name": 1}', "ends before its brackets are closed"),
        ("a.json", '{\n"name": 1}\n{\n"name": 2}', "one list, or one on each line"),
        ("a.json", '{"jan": [{"name": 1}], "feb": [{"name": 2}]}', '"jan", "feb" may hold cases'),
        ("a.json", '{"A-1": {"name": 1}}', "Each case must be an object"),
        ("a.json", "[{}, {}]", "no record has a named value"),
        ("a.jsonl", '{"name": 1},\n{"name": 2},', "line 1: not valid JSON: a comma has nothing"),
        ("a.csv.gz", gzip.compress(CLEAN.encode()), "compressed"),
        ("a.json", '[{"name": 1, "name": 2}]', '"name" appears twice'),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.xlsx", CLEAN, "not a readable workbook"),
        ("a.parquet", CLEAN, "not a readable Parquet"),
    ],
    ids=count(),
)
def test_an_unreadable_file_is_refused_before_any_case(save, name, content, message):
    with pytest.raises(CaseFileError, match=f"{name}: .*{message}"):
        read_cases(save(content, name), Loan)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CaseFileError, match=r"gone\.csv: No such file"):
        read_cases(tmp_path / "gone.csv", Loan)


def test_a_file_that_changes_after_it_was_checked_is_refused(save):
    cases = read_cases(save(CLEAN), Loan)
    save(CLEAN + ROWS)
    with pytest.raises(CaseFileError, match="changed while"):
        list(cases)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data sets")
@pytest.mark.parametrize(("name", "column"), [("german_credit", "amount"), ("bank", "balance")])
def test_public_data_agrees_with_duckdb(name, column):
    path = SHARED / f"{name}.csv"
    cases = read_cases(path, create_model("Row", **{column: int}))
    expected = duckdb.sql(f"select {column} from '{path}'").fetchall()
    assert [(getattr(case.input, column),) for case in cases] == expected
