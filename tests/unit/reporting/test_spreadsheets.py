import pytest

from rnnlab.reporting.spreadsheets import escape_formula


@pytest.mark.parametrize(
    "cell",
    [
        "-5%",
        "-$12.50",
        "+44 20 7946 0000",
        "-.5",
        "-1 200",
        "-",
        "-1,5 €",
        "-1e-5",
        "+1 (555) 010-0000",
        "-3 kg",
        -4,
        "a=b",
    ],
)
def test_numbers_and_text_are_unchanged(cell):
    assert escape_formula(cell) == cell


@pytest.mark.parametrize("cell", ["=1+1", " =A1", "@SUM(A1)", "+A1", "-A1", "-1+2", "-2*SUM(A1)", "-SUM(1)", "\t1"])
def test_formulas_are_escaped(cell):
    assert escape_formula(cell) == f"'{cell}"
