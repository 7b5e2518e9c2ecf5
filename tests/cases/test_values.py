"""The model decides each type, and the whole file decides each convention."""

from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field, PastDate, PositiveInt, StrictInt, create_model

from bt_decision.cases import BadRow, read_cases
from bt_decision.errors import CaseFileError


class Grade(Enum):
    GOOD = 1
    POOR = 2


class Person(BaseModel):
    zip_code: str
    income: float | None = None


class Application(BaseModel):
    applicant: Person
    debts: list[int] = []


@pytest.fixture
def column(read):
    """The values that a column of these cells gives, with the message for each bad one."""

    def column(kind, *cells, **options):
        text = "id,x\n" + "".join('a,"{}"\n'.format(cell.replace('"', '""')) for cell in cells)
        rows = read(text, create_model("One", x=kind), **options)
        return [row.message if isinstance(row, BadRow) else row.input.x for row in rows]

    return column


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        (str, "007", "007"),
        (str, "yes", "yes"),
        (str, "1E5", "1E5"),
        (int, "007", 7),
        (int, "12.0", 12),
        (int, "12,000", 12_000),
        (int, "1,23,456", 123_456),
        (StrictInt, "5", 5),
        (float, "1'234.5", 1234.5),
        (Decimal, "0.10", Decimal("0.10")),
        (bool, "Yes", True),
        (bool, "0.0", False),
        (Grade, "2", Grade.POOR),
        (Literal["yes", "no"], "YES", "yes"),
        (Literal["1 - 200 DM"], "1 – 200 ＤＭ", "1 - 200 DM"),
        (Literal[12, 24], "24.0", 24),
        (float | Literal["unknown"], "unknown", "unknown"),
        (float | None, " ", None),
        ((int, 3), "", 3),
        (date, "20260102", date(2026, 1, 2)),
        (PastDate, "2 Jan 2020", date(2020, 1, 2)),
        (datetime, "3/25/2026 12:05 AM", datetime(2026, 3, 25, 0, 5)),
        (list[Decimal], "[1.234, 0.10]", [Decimal("1.234"), Decimal("0.10")]),
        (dict[str, str], '{"A b": 7}', {"A b": "7"}),
    ],
)
def test_the_model_decides_the_type(column, kind, cell, value):
    assert repr(column(kind, cell)) == repr([value])


@pytest.mark.parametrize(
    ("kind", "cell", "message"),
    [
        (float, "", "required, but it is blank"),
        (float | None, "NaN", "not a usable number"),
        (float, "-inf", "not a usable number"),
        (float, "1e999", "too large"),
        (float, "10²", "valid number"),
        (float, "$5", "valid number"),
        (list[float], '["nan"]', "not a usable number"),
        (int, "2.6", "valid integer"),
        (PositiveInt, "-1", '"-1" should be greater than 0'),
        (date, "46023", "serial number"),
        (date, "2026-02-30", "valid date"),
        (date, "3/25/26", "two-digit year"),
        (str, "#N/A", "spreadsheet error"),
        (Person, '{"zip_code": "1", "incme": 5}', 'misspelling of "income"'),
    ],
)
def test_a_cell_that_is_no_such_value_is_a_bad_row(column, kind, cell, message):
    assert message in column(kind, cell)[0]


@pytest.mark.parametrize(
    ("kind", "cell", "proof", "option", "value"),
    [
        (float, "1.234", "2,5", {"decimal": ","}, 1234),
        (float, "1.234", "0.125", {"decimal": "."}, 1.234),
        (float, "1,234", "1,000,000", {"decimal": "."}, 1234),
        (date, "01/02/2026", "13/02/2026", {"date_order": "dmy"}, date(2026, 2, 1)),
        (date, "01/02/2026", "02/13/2026", {"date_order": "mdy"}, date(2026, 1, 2)),
    ],
)
def test_an_ambiguous_cell_needs_the_last_row_or_an_option(
    column, kind, cell, proof, option, value
):
    with pytest.raises(CaseFileError, match=f'line 2, column "x": "{cell}" could be .*--d'):
        column(kind, cell)
    assert column(kind, *[cell] * 7_000, proof)[0] == value
    assert column(kind, cell, **option) == [value]


def test_only_columns_of_numbers_are_evidence_for_each_other(read):
    text = "amount;other\n1.234;4,2\n"
    assert read(text, create_model("Two", amount=float, other=float))[0].input.amount == 1234
    with pytest.raises(CaseFileError, match="--decimal"):
        read(text, create_model("Two", amount=float, other=str))


def test_the_odd_cell_out_is_a_bad_row_unless_it_casts_doubt_on_others(column):
    odd, *rest = column(float, "12,00", "1.5", "2.5")
    assert "does not fit the decimal mark" in odd
    assert rest == [1.5, 2.5]
    with pytest.raises(CaseFileError, match="has both kinds"):
        column(float, "12,00", "1.5", "2.5", "1.234")


def test_a_date_order_admits_two_digit_years(column):
    assert column(date, "26/03/25", date_order="ymd") == [date(2026, 3, 25)]


def test_a_nested_model_comes_from_dotted_columns_or_json_under_one_id(read):
    [dotted] = read("Applicant.Zip Code,applicant.income,debts\n007,5.50,[1]\n", Application)
    [cell] = read('applicant,debts\n"{""zip_code"":""007"",""income"":5.5}",[1]\n', Application)
    record = '{"debts": [1], "applicant": {"income": 5.5, "zip_code": "007"}}'
    [nested] = read(record, Application, "a.json")
    assert dotted.input == Application(applicant=Person(zip_code="007", income=5.5), debts=[1])
    assert (dotted.id, dotted.input) == (cell.id, cell.input) == (nested.id, nested.input)


def test_equal_json_cells_do_not_share_their_lists(column):
    first, second = column(dict, '{"a": []}', '{"a": []}')
    first["a"].append(1)
    assert second == {"a": []}


def test_a_blank_nested_field_is_reported_by_its_column(read):
    [bad] = read("applicant.zip_code,debts\n,[]\n", Application)
    assert (bad.line, bad.column) == (2, "applicant.zip_code")


@pytest.mark.parametrize("header", ["Betrag (EUR)", "amount"])
def test_a_field_is_found_by_alias_or_name(read, header):
    model = create_model("Aliased", amount=(int, Field(alias="Betrag (EUR)")))
    assert read(f"{header}\n5\n", model)[0].input.amount == 5


def test_the_file_says_what_was_ignored_absent_and_done(save):
    cases = read_cases(save("zip_code,label,branch\n1,good,x\n"), Person, keep=["Label"])
    assert (cases.ignored_columns, cases.absent_fields) == (("branch",), ("income",))
    assert (cases.rows, cases.fraction) == (1, 0)
    assert [case.kept for case in cases] == [{"Label": "good"}]
    assert cases.fraction == 1


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("zipcod,income", 'no column "zip_code". Is "zipcod" meant'),
        ("zip_code,incme", '"incme" looks like the optional field "income"'),
        ("zip_code,Income (EUR)", 'looks like the optional field "income"'),
        ("zip_code,Zip Code", "give the same field"),
    ],
)
def test_a_header_that_does_not_fit_the_model_is_refused(save, header, message):
    with pytest.raises(CaseFileError, match=message):
        read_cases(save(f"{header}\n1,2\n"), Person)


def test_a_key_misspelt_in_one_record_is_a_bad_row(read):
    lines = '{"zip_code": "1", "income": 5}\n{"zip_code": "2", "incme": 5}\n'
    good, bad = read(lines, Person, "a.jsonl")
    assert (good.input.income, bad.line, bad.column) == (5, 2, "incme")
