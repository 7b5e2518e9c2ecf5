"""Read files of cases into validated inputs, and write CSV files that spreadsheets open safely."""

from bt_decision.cases.reader import CaseFile, read_cases
from bt_decision.cases.rows import Case
from bt_decision.cases.table import BadRow, ReadOptions
from bt_decision.cases.writer import CsvWriter, write_csv

__all__ = ["BadRow", "Case", "CaseFile", "CsvWriter", "ReadOptions", "read_cases", "write_csv"]
