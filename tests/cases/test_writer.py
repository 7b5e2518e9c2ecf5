import csv
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel, create_model

from bt_decision.cases import read_cases, write_csv
from bt_decision.errors import CaseFileError

FORMULAS = ["=1+1", "+81 3", "-5+1", "-1e3*A1", "@SUM(A1)", "\tx", "\r=1", " =1", "'=1", "＝1"]


def written(path, header, rows):
    with write_csv(path, header) as out:
        for row in rows:
            out.write(row)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(tmp_path):
    header, row = written(tmp_path / "a.csv", ["=x"], [[*FORMULAS, -5, -0.5, Decimal("-1.10")]])
    assert header == ["'=x"]
    assert row == [f"'{text}" for text in FORMULAS] + ["-5", "-0.5", "-1.10"]


def test_the_file_tells_excel_that_it_is_utf_8(tmp_path):
    written(tmp_path / "a.csv", ["金額"], [])
    assert (tmp_path / "a.csv").read_bytes() == "\ufeff金額\r\n".encode()


def test_text_reads_back_as_it_was(tmp_path):
    texts = [*FORMULAS, "007", "'tis", 'a "b", c;d', "two\nlines", "Zoë 山田"]
    written(tmp_path / "a.csv", ["text"], [[text] for text in texts])
    cases = read_cases(tmp_path / "a.csv", create_model("Text", text=str))
    assert [case.input.text for case in cases] == texts


def test_every_type_reads_back_as_it_was(tmp_path):
    class Tone(Enum):
        DOWN = "-"

    class Everything(BaseModel):
        rate: float = 1.234
        tiny: float = -1e-7
        money: Decimal = Decimal("-12.50")
        nothing: int | None = None
        flag: bool = False
        day: date = date(2026, 1, 2)
        moment: datetime = datetime(2026, 1, 2, 3, 4, 5, 6, tzinfo=UTC)
        tone: Tone = Tone.DOWN
        debts: dict[str, list[Decimal]] = {"a": [Decimal("1.234")]}

    values = dict(Everything())
    written(tmp_path / "a.csv", values, [values.values()])
    [case] = read_cases(tmp_path / "a.csv", Everything)
    assert case.input == Everything()
    assert case.input.model_fields_set == values.keys() - {"nothing"}


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(CaseFileError, match=r"a\.csv: cannot write"):
        written(tmp_path / "no" / "a.csv", ["x"], [])


def test_a_negative_number_that_comes_as_text_stays_a_number(tmp_path):
    numbers = ["-516", "-0.5", "-.5", "-1.234,50", "-1e-07"]
    assert written(tmp_path / "a.csv", ["x"], [numbers])[1] == numbers
