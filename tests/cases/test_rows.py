"""A bad row costs no other row, and a row keeps its id."""

from datetime import date
from random import Random

import pytest
from blake3 import blake3
from pydantic import BaseModel, create_model, field_validator

from bt_decision.cases import BadRow
from bt_decision.errors import CaseFileError


class Loan(BaseModel):
    amount: int
    note: str = ""


def outline(rows):
    return [(row.line, None if isinstance(row, BadRow) else row.input.amount) for row in rows]


def ids(rows):
    return [row.id for row in rows if not isinstance(row, BadRow)]


@pytest.mark.parametrize("bad", ["2,b,extra", "2,000,", "2", '2,"open', '2,"b"c', "two,b", ",b"])
@pytest.mark.parametrize("last", [False, True])
def test_a_bad_row_costs_no_other_row(read, bad, last):
    rows = read(f"amount,note\n1,a\n{bad}\n" + ("" if last else '3,c\n4,"d"\n'), Loan)
    assert outline(rows) == [(2, 1), (3, None)] + ([] if last else [(4, 3), (5, 4)])


def test_a_bad_row_prints_its_line_column_and_value(read):
    [bad] = read("Amount\nten\x1b\n", Loan)
    assert str(bad) == 'line 2, column "Amount": "ten\\x1b" should be a valid integer.'


def test_lines_are_counted_through_cells_that_span_them(read):
    rows = read("amount,note\n" + "".join(f'{n},"a\nb\nc"\n' for n in range(12_000)), Loan)
    assert outline(rows) == [(2 + 3 * n, n) for n in range(12_000)]
    assert {row.input.note for row in rows} == {"a\nb\nc"}


def test_a_broken_json_line_costs_no_other_line(read):
    rows = read('{"amount": 1}\n\n{"amount":\n7\n{"Amount": 5}\n', Loan, "a.jsonl")
    assert outline(rows) == [(1, 1), (3, None), (4, None), (5, 5)]


def test_a_validator_that_crashes_costs_no_other_row(read):
    class Inverse(Loan):
        @field_validator("amount")
        @classmethod
        def invert(cls, amount):
            return 10 // amount

    assert outline(read("amount\n0\n5\n", Inverse)) == [(2, None), (3, 2)]


def test_a_row_of_totals_is_not_a_case(read):
    assert outline(read("name,amount\na,1\nb,2\nTotal,3\n", Loan)) == [(2, 1), (3, 2), (4, None)]


def test_a_second_table_does_not_hide_the_first(read):
    model = create_model("Three", __base__=Loan, months=(int, 0))
    rows = read("amount,note\n1,a\namount,note,months\n2,b,3\n", model)
    assert outline(rows) == [(2, 1), (3, None), (4, None)]


def test_header_line_overrules_the_search(read):
    assert outline(read("amount\n1\namount\n2\n", Loan, header_line=3)) == [(4, 2)]


def test_an_id_column_is_text_and_is_never_blank(read):
    rows = read("Ref,amount\n007,1\n ,2\n007,3\n", Loan, id_field="ref")
    assert ids(rows) == ["007", "007"]
    assert str(rows[1]) == 'line 3, column "Ref": the id is blank.'


def test_a_missing_id_column_is_refused(read):
    with pytest.raises(CaseFileError, match='no column "ref" to take ids from'):
        read("amount\n1\n", Loan, id_field="ref")


def test_derived_ids_are_the_ones_that_stores_already_hold(read):
    digest = blake3(b"\x1eamount\x1f1200\x1enote\x1fa b").hexdigest(10)
    rows = read("Note,amount\na b,1200\na  b,1200.00\n", Loan)
    assert ids(rows) == [f"row-{digest}", f"row-{digest}-2"]


def test_rows_that_differ_in_any_cell_have_unrelated_ids(read):
    rows = ["12,a,", "120,a,", "-12,a,", "12,b,", "12,,a", "12,a,1.5", "12,a,15", "12,a,[]"]
    assert len({id[:24] for id in ids(read("\n".join(["amount,note,x", *rows]), Loan))}) == 8


def test_every_repeat_is_numbered_across_a_long_file(read):
    found = ids(read("amount\n" + "".join(f"{n % 10_000}\n" for n in range(20_000)), Loan))
    assert len(set(found)) == 20_000
    assert found[10_000:] == [f"{id}-2" for id in found[:10_000]]


def test_ids_survive_a_fix_new_rows_a_new_order_and_an_empty_column(read):
    before = ids(read("amount,note\n1,a\nx,b\n3,c\n3,c\n", Loan))
    after = ids(read("note,new,amount\nc,,3\nd,,4\nb,,2\nc,,3\na,,1\n", Loan, "renamed.csv"))
    assert len(before) == 3
    assert set(before) < set(after)


def test_ids_survive_a_new_field_in_the_model(read):
    text = 'amount,fee,due,ok\n1,"1,200.50",3/25/26,Yes\n2,"1,200",1/2/26,no\n'
    grown = create_model("Grown", __base__=Loan, fee=float, due=date, ok=bool)
    assert ids(read(text, Loan)) == ids(read(text, grown, date_order="mdy"))


@pytest.mark.parametrize(
    ("cells", "other"),
    [
        (["car", "Car", "CAR", "ｃａｒ"], "tv"),
        (["Radio/TV", "radio/tv"], "radio"),
        (["INV-000123", "inv-000123"], "INV-000124"),
        (["true", "Yes", "Y", "y", "1", "1.0", "On", "T"], "N"),
        (["2026-03-25", "20260325", "25.03.2026"], "20250326"),
        (['"[""car""]"', '"[""CAR""]"'], '"[""tv""]"'),
        (["A01b0000006Vm9r", " A01b0000006Vm9r"], "A01b0000006VM9r"),
        (["cus.Ab12/Cd+3=", "cus.Ab12/Cd+3= "], "cus.aB12/Cd+3="),
    ],
)
def test_a_cell_keeps_its_id_however_it_is_spelt(read, cells, other):
    *alike, unlike = (ids(read(f"amount,x\n1,{cell}\n", Loan)) for cell in [*cells, other])
    assert alike == alike[:1] * len(cells) and unlike not in alike


def test_an_id_never_rests_on_a_guessed_date_order(read):
    early = "amount,created\n1,01/02/2026\n"
    with pytest.raises(CaseFileError, match="--date-order"):
        read(early, Loan)
    assert ids(read(early, Loan, id_field="amount")) == ["1"]
    assert ids(read(early, Loan, date_order="dmy")) == ids(read(early + "2,13/02/2026", Loan))[:1]


@pytest.mark.parametrize(
    ("text", "kind", "option"),
    [
        ("x;y;code\n1.250;2,5;4.2\n", float, {"decimal": ","}),
        ("x;y;code\n01/02/2026;13/02/2026;02/13/2026\n", date, {"date_order": "dmy"}),
    ],
)
def test_an_id_never_rests_on_which_columns_the_model_reads(read, text, kind, option):
    models = create_model("One", code=str), create_model("Two", x=kind, y=kind)
    for model in models:
        with pytest.raises(CaseFileError, match=r'column "x".*Give the option'):
            read(text, model)
    assert ids(read(text, models[0], **option)) == ids(read(text, models[1], **option))
    assert ids(read(text, models[1], id_field="code"))


def test_an_id_never_rests_on_a_whole_number_that_the_file_contradicts(read):
    with pytest.raises(CaseFileError, match="--decimal"):
        read('amount,sizes\n"12,000","4,2"\n', Loan)


def test_a_date_inside_json_keeps_its_id_when_the_model_gains_a_date(read):
    text = 'amount,due,paid\n1,13/02/2026,"[""01/02/2026""]"\n'
    grown = create_model("Grown", __base__=Loan, due=(date | None, None))
    assert ids(read(text, Loan)) == ids(read(text, grown))


def test_plain_cells_give_what_the_same_cells_give_with_spaces_around_them(read):
    # Plain cells skip the conversion that padded ones go through.
    random = Random(1)
    pieces = ["0", "1", "25", "2026", "-", ".", "/", "e", "Jan ", "yes", "-01-02", "T00:00:00", "x"]
    pieces += ["Y", "n", "On", "0325", "aBcd"]
    cells = ["".join(random.choices(pieces, k=random.randint(1, 4))).strip() for _ in range(3_000)]
    for kind in (str, int, float, date):
        plain, padded = (
            read("x\n" + "".join(f"{cell}{pad}\n" for cell in cells), model, **options)
            for model in [create_model("One", x=kind)]
            for options in [{"decimal": ".", "date_order": "dmy"}]
            for pad in ("", " ")
        )
        assert ids(plain)
        assert plain == padded
