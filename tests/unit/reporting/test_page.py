import re
from pathlib import Path

import pytest

from rnnlab.reporting.chart import render_chart
from rnnlab.reporting.counting_figures import CountingResult, create_counting_figures
from rnnlab.reporting.figures import Chart, Heatmap, Table
from rnnlab.reporting.page import write_page
from rnnlab.reporting.redaction import PathRedactor


def test_all_text_is_escaped():
    text = "<script>"
    figures = [
        Table(text, [text], [[text]]),
        Chart(text, text, {text: ([0], [1])}, levels={text: 1}, x_names=[text]),
        Heatmap(text, [text], [text], [[1]], [[text]]),
    ]
    write_page(Path("page.html"), text, text, figures, config_yaml=text, warnings=[text])
    assert text not in Path("page.html").read_text("utf-8")


def test_axis_of_constant_zero_has_no_negative_tick():
    ticks = re.findall(r'text-anchor="end" >(.*?)<', render_chart(Chart("", "", {"error": ([1, 2], [0, 0])})))
    assert min(map(float, ticks)) == 0


@pytest.mark.parametrize("low", [0.0, 0.07, 0.33, 1.2, 240.0])
def test_axis_has_at_least_three_ticks(low):
    for span in (0.9, 1.0, 1.1, 2.1, 2.6, 4.6, 5.1):
        svg = render_chart(Chart("", "", {"loss": ([1, 2], [low, low + span])}))
        assert 3 <= svg.count('class="grid"') <= 8


def test_legend_omits_empty_line():
    assert "validation" not in render_chart(Chart("", "", {"training": ([1], [0.5]), "validation": ([], [])}))


def test_counting_chart_is_omitted_without_errors():
    (table,) = create_counting_figures([CountingResult(1, [0, 0, 2], "012", 0)], counts_to=1)
    assert "up to n = 1" in table.title


def test_chart_skips_values_that_are_not_finite():
    svg = render_chart(Chart("", "", {"loss": ([1, 2, 3, 4], [1.0, None, float("nan"), float("inf")])}))
    assert svg.count("<circle") == 1


def test_counting_output_differs_from_target_only_by_errors():
    results = [CountingResult(1, [0, 0, 2], "012", 0), CountingResult(2, [0, 0, 0, 2, 2], "00112", 1)]
    _, table = create_counting_figures(results, counts_to=1)
    assert table.rows == [[1, "012", "012", 0], [2, "00122", "00112", 1]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Read /home/a b/data/x.csv.", "Read x.csv."),
        ("Can't write /home/a b/y.csv", "Can't write y.csv"),
        ("path=/var/cache/z.txt", "path=z.txt"),
        ("in C:\\Users\\c d\\cell.py:step", "in cell.py:step"),
        ("and/or 1/2/2024 https://host/a/b data/x.csv", "and/or 1/2/2024 https://host/a/b data/x.csv"),
    ],
)
def test_paths_are_reduced_to_file_names(text, expected):
    assert PathRedactor(["/home/a b/data/x.csv", "C:\\Users\\c d\\cell.py:step", 3])(text) == expected
