"""One table gives the same examples however it was saved."""

import bz2
import csv
import gzip
import json
import lzma
import random
import shutil
import unicodedata
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.helpers.datasets import generate_reviews
from tests.helpers.files import (
    detect_schema,
    format_csv,
    get_error_message,
    load_examples,
    load_inputs,
    load_pairs,
    write_file,
    write_workbook,
)

REVIEWS = generate_reviews(60)
ROWS = [*REVIEWS, ('he said "fine", then; left', "good"), ("two\nlines here", "bad"), ("NA", "good")]
QUOTES = [*REVIEWS, ('"an open quote', "good"), ('a closing quote"', "bad"), ('"whole" and more', "bad")]
PAIRED_QUOTES = [*REVIEWS, ('" so it goes "', "good")]
MARKED = [(text.replace(" ", "_!_", 1), label) for text, label in REVIEWS]
PREFIXED = [(text, f"__label__{label}") for text, label in REVIEWS]
NUMBERED = [(text, str(int(label == "good"))) for text, label in REVIEWS]
HASHTAGS = [(f"# {text}", label) for text, label in REVIEWS]
RUSSIAN = [(f"Этот фильм был очень {word} {n}", word) for n in range(20) for word in ("хороший", "плохой")]
POLISH = [(f"Zażółć gęślą jaźń, to był {word} film {n}", word) for n in range(20) for word in ("świetny", "żałosny")]
CHINESE = [(f"今天的{topic}新闻第{n}条，很好", topic) for n in range(20) for topic in ("体育", "财经")]
RECORDS = [{"label": label, "text": text} for text, label in ROWS]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])

FILES = {
    "plain.csv": (ROWS, format_csv(ROWS)),
    "bom 评论.csv": (ROWS, format_csv(ROWS).encode("utf-8-sig")),
    "utf16.txt": (ROWS, format_csv(ROWS, delimiter="\t").encode("utf-16")),
    "utf16 without bom.csv": (ROWS, format_csv(ROWS).encode("utf-16-le")),
    "windows.csv": (ROWS, format_csv(ROWS).replace("\n", "\r\n").encode("cp1252")),
    "gb.csv": (CHINESE, format_csv(CHINESE, ("标题", "类别")).encode("gb18030")),
    "cyrillic.csv": (RUSSIAN, format_csv(RUSSIAN).encode("cp1251")),
    "polish.csv": (POLISH, format_csv(POLISH).encode("cp1250")),
    "semicolons.csv": (ROWS, format_csv(ROWS, delimiter=";")),
    "hinted.csv": (ROWS, "sep=;\n" + format_csv(ROWS, delimiter=";")),
    "titled.csv": (ROWS, "My reviews,\n\n" + format_csv(ROWS, ("TEXT", "Label "))),
    "title with comma.csv": (ROWS, "Reviews, exported today\n" + format_csv(ROWS)),
    "blank rows.csv": (ROWS, format_csv(ROWS[:9]) + "\n,\n" + format_csv(ROWS[9:], None) + "\n\n"),
    "repeated header.csv": (ROWS, format_csv(ROWS[:9]) + format_csv(ROWS[9:])),
    "no header.csv": (ROWS, format_csv(ROWS, None)),
    "long header.csv": (ROWS, format_csv(ROWS, ("Please tell us in your own words " * 3, "Verdict"))),
    "hashtags.csv": (HASHTAGS, format_csv(HASHTAGS, None)),
    "other names.csv": (ROWS, format_csv([(n, b, a) for n, (a, b) in enumerate(ROWS)], ("", "verdict", "opinion"))),
    "sparse columns.csv": (
        ROWS,
        format_csv(
            [(b, a, "the rest of that line" * (n == 7), "") for n, (a, b) in enumerate(ROWS)], ("v1", "v2", "", "")
        ),
    ),
    "prefixed labels.csv": (PREFIXED, format_csv([(label, text) for text, label in PREFIXED], None)),
    "stray quotes.tsv": (QUOTES, "".join(f"{label}\t{text}\n" for text, label in QUOTES)),
    "open and closed quotes.tsv": (QUOTES[:-1], "".join(f"{label}\t{text}\n" for text, label in QUOTES[:-1])),
    "paired quotes.tsv": (PAIRED_QUOTES, "".join(f"{text}\t{label}\n" for text, label in PAIRED_QUOTES)),
    "marks in texts.tsv": (MARKED, "".join(f"{text}\t{label}\n" for text, label in MARKED)),
    "marked.txt": (CHINESE, "".join(f"{text}_!_{label}\n" for text, label in CHINESE)),
    "five fields.txt": (CHINESE, "".join(f"{n}_!_{n % 2}_!_{b}_!_{a}_!_{a}{a}\n" for n, (a, b) in enumerate(CHINESE))),
    "fasttext.txt": (QUOTES, "".join(f"__label__{label} {text}\n" for text, label in QUOTES)),
    "label first.txt": (NUMBERED, "".join(f"{label} {text}\n" for text, label in NUMBERED)),
    "lines.jsonl": (ROWS, "".join(json.dumps(record) + "\n" for record in RECORDS)),
    "array.json": (ROWS, json.dumps(RECORDS, indent=1)),
    "one long line.json": (ROWS * 400, json.dumps(RECORDS * 400)),
    "wrapped.json": (ROWS, json.dumps({"version": 2, "data": RECORDS}, indent=1)),
    **{
        f"pandas {orient}.json": (ROWS, FRAME.to_json(orient=orient))
        for orient in ("columns", "index", "split", "table")
    },
    "table.csv.gz": (ROWS, gzip.compress(format_csv(ROWS).encode())),
    "table.csv.bz2": (ROWS, bz2.compress(format_csv(ROWS).encode())),
    "table.jsonl.xz": (ROWS, lzma.compress(FRAME.to_json(orient="records", lines=True).encode())),
}


@pytest.mark.parametrize("name", FILES)
def test_text_formats(name):
    rows, content = FILES[name]
    assert load_pairs(write_file(name, content)) == rows


@pytest.mark.parametrize("seed", range(60))
def test_random_dialects_give_equal_examples(seed):
    generator = random.Random(seed)
    rows = generator.choice([ROWS, POLISH, RUSSIAN])
    columns = {"text": [text for text, _ in rows], "label": [label for _, label in rows]}
    if generator.random() < 0.5:
        columns["id"] = range(1, len(rows) + 1)
    if generator.random() < 0.5:
        columns["date"] = [f"2024-03-{1 + row % 28:02}" for row in range(len(rows))]
    names = generator.sample(list(columns), len(columns))
    header = [generator.choice([str.lower, str.upper, str.title])(name) for name in names]
    separator = generator.choice(",;\t|")
    quoting = generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    text = format_csv(zip(*map(columns.get, names), strict=True), header, delimiter=separator, quoting=quoting)
    text = generator.choice(["", "Customer reviews\n\n", "# exported by a tool\n# version 2\n"]) + text
    text = (text + generator.choice(["", "\n\n", "\nEnd of report\n"])).replace(
        "\n", generator.choice(["\n", "\r\n", "\r"])
    )
    legacy_encoding = "cp1251" if rows is RUSSIAN else "cp1250" if rows is POLISH else "cp1252"
    content = text.encode(generator.choice(["utf-8", "utf-8-sig", "utf-16", legacy_encoding]))
    if generator.random() < 0.3:
        assert load_pairs(write_file("a.csv.gz", gzip.compress(content))) == rows
    else:
        assert load_pairs(write_file(generator.choice(["a.csv", "a.txt"]), content)) == rows


def test_rows_and_lines_across_block_boundaries():
    rows = [(f"row {n} " + "filler " * 100 + "\nmore" * (n % 1000 > 400), "ab"[n % 2]) for n in range(5000)]
    rows = [(text.strip(), label) for text, label in rows]
    examples = load_examples(write_file("a.csv", format_csv(rows)))
    assert list(zip(examples.inputs, examples.targets, strict=True)) == rows
    assert examples.lines[-1] == 1 + len(rows) + sum("\n" in text for text, _ in rows[:-1])


def test_typed_sources(tmp_path):
    workbook = write_workbook("a.xlsx", {"Data": [("A title",), (), ("text", "label"), *ROWS]})
    FRAME.sample(frac=1, random_state=0).sort_index().to_parquet("a.parquet")
    binary = {"text": [text.encode() for text, _ in ROWS], "label": pa.array(FRAME["label"]).dictionary_encode()}
    pyarrow.parquet.write_table(pa.table(binary), "binary.parquet")
    for source in (workbook, tmp_path / "a.parquet", tmp_path / "binary.parquet", FRAME, FRAME.astype("category")):
        assert load_pairs(source) == ROWS


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_archives(archive_format, tmp_path):
    write_file("table/a.csv", format_csv(ROWS))
    assert load_pairs(tmp_path / shutil.make_archive("table", archive_format, "table")) == ROWS
    for number, (text, label) in enumerate(ROWS):
        write_file(f"classes/reviews/{label}/{number}.txt", text)
    write_file("classes/__MACOSX/reviews/._good", b"\0")
    assert sorted(load_pairs(tmp_path / shutil.make_archive("classes", archive_format, "classes"))) == sorted(ROWS)


def test_archive_member_with_colon_is_read(tmp_path):
    with zipfile.ZipFile("a.zip", "w") as archive:
        for number, (text, label) in enumerate(ROWS):
            archive.writestr(f"{label}/12:{number:02}.txt", text)
    assert sorted(load_pairs(tmp_path / "a.zip")) == sorted(ROWS)


def test_archive_member_outside_the_archive_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.csv", format_csv(ROWS))
        archive.writestr("../../outside.csv", "x")
    assert load_pairs(tmp_path / "a.zip") == ROWS
    assert not list(tmp_path.rglob("outside.csv"))


def test_linked_class_directory_is_read(tmp_path):
    write_file("classes/good/1.txt", "fine")
    write_file("elsewhere/1.txt", "dull")
    try:
        (tmp_path / "classes/bad").symlink_to(tmp_path / "elsewhere", target_is_directory=True)
        (tmp_path / "classes/good/cycle").symlink_to(tmp_path / "classes", target_is_directory=True)
    except OSError:
        pytest.skip("this user can't create links")
    assert load_pairs(tmp_path / "classes") == [("dull", "bad"), ("fine", "good")]


def test_labels_are_normalized_and_spreadsheet_errors_are_missing(caplog):
    labels = ["café", unicodedata.normalize("NFD", "café"), "#N/A", "NA", "null"]
    path = write_file("a.csv", format_csv([(f"some text {n}", label) for n, label in enumerate(labels)]))
    assert load_examples(path).targets == ["café", "café", "NA", "null"]
    assert "1 row(s) of a.csv with no label: line 4." in caplog.text
    assert load_examples(path, na_values="NA").targets == ["café", "café", "null"]


def test_keys_override_each_decision():
    content = format_csv([(*row, "x") for row in REVIEWS], ("a", "b", "c"), delimiter="^").encode("cp850")
    path = write_file("a.txt", content)
    assert load_pairs(path, sep="^", encoding="cp850", input="A", target="2") == REVIEWS
    assert load_pairs(path, sep="^", encoding="cp850", input="1,3", target="2", header=False)[0] == ("a c", "b")


def test_sheet_choice(caplog):
    caplog.set_level("INFO")
    table = [("text", "label"), *ROWS]
    sheets = {"Notes": [("Exported today",)], "Data": table, "Choices": table}
    assert load_pairs(write_workbook("a.xlsx", sheets, hidden=["Choices"])) == ROWS
    assert "Unused sheet(s): Notes, Choices" in caplog.text
    path = write_workbook("b.xlsx", {"New": table[:4], "Archive": table})
    assert "New, Archive. Choose one with task.sheet" in get_error_message(load_pairs, path)
    assert load_pairs(path, sheet="new") == ROWS[:3]


FRENCH = [(f"Le café était très {word} {n}", word) for n in range(20) for word in ("décevant", "agréable")]
REFUSALS = {
    "empty": ("", "is empty"),
    "header only": ("text,label\n", "is empty"),
    "extra cell": (format_csv(ROWS[:20]) + "one, two,good\n", "line 22: 3 cells"),
    "swallowed rows": (
        format_csv(ROWS[:20]) + '"so it began,good\nand on,bad\na screen of 15",good\n',
        "line 22: a quote opens",
    ),
    "unclosed quote": (format_csv(ROWS[:20]) + '"never closed,good\nmore,bad\n', "line 22: malformed"),
    "two targets": (format_csv([(*row, n % 3) for n, row in enumerate(ROWS)], ("text", "mood", "stars")), "3: stars"),
    "two texts": (format_csv([(a, a[::-1], b) for a, b in ROWS], ("first", "second", "label")), "task.input=NAME"),
    "one column": (format_csv([row[:1] for row in REVIEWS], None), "one column"),
    "timestamp": (
        format_csv(
            [(f"2024-03-01 09:00:{n:02}", n / 7, "ab"[n // 30]) for n in range(60)], ("timestamp", "ax", "activity")
        ),
        "has no column of text",
    ),
    "identifier": (
        format_csv([(f"user_{n * 7}", "ab"[n % 2]) for n in range(60)], ("who", "label")),
        "no column of text",
    ),
    "long line": ("text,label\n" + "x" * 1_100_000 + ",a\n", "line 2: over 1,000,000"),
    "invalid JSON": ('{"text": "a", "label": "b"}\n' * 3 + '{"text": \n', "line 4: not valid JSON"),
    "binary": ("\0\1\2\3\xff" * 99, "not a text file"),
    "stray byte": (format_csv(FRENCH).encode() + "un café,bon\n".encode("cp1252"), "line 42: not valid utf-8"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_error_message_names_the_cause(name):
    content, message = REFUSALS[name]
    assert message in get_error_message(load_pairs, write_file("a.csv", content))


def test_ambiguous_pairs_are_refused_with_both_keys():
    path = write_file("a.txt", "".join(f"{text}\t{text[::-1]}\tLicence #{n}\n" for n, (text, _) in enumerate(REVIEWS)))
    assert "task.input=1 task.target=2" in get_error_message(load_pairs, path, "transduce")


TRANSLATIONS = [(text, text[::-1]) for text, _ in REVIEWS]


def test_translation_layouts():
    records = [{"translation": {"en": source, "de": target}} for source, target in TRANSLATIONS]
    sources = [
        write_file("a.csv", format_csv(TRANSLATIONS, ("english", "french"))),
        write_file("a.jsonl", "".join(json.dumps(record) + "\n" for record in records)),
    ]
    for source in sources:
        assert load_pairs(source, "transduce") == TRANSLATIONS
    assert load_pairs(pd.DataFrame(records), "transduce", input="en", target="de") == TRANSLATIONS


def test_target_whose_name_ends_in_a_customary_one():
    frame = FRAME.rename(columns={"label": "airline_sentiment"}).assign(airline=["a", "b", "c"] * 21)
    assert load_pairs(frame) == ROWS


def test_directory_of_tables_names_them(tmp_path):
    for name in ("train", "test"):
        write_file(f"data/{name}.csv", format_csv(ROWS))
    assert "test.csv, train.csv. Name one with task.path=" in get_error_message(load_pairs, tmp_path / "data")


@pytest.mark.parametrize("width", [1, 2])
def test_markdown_fence_is_no_input(width):
    schema = detect_schema(write_file("a.csv", format_csv(ROWS)))
    content = format_csv([row[:width] for row in ROWS], ("text", "label")[:width])
    assert load_inputs(write_file("b.csv", f"```csv\n{content}```\n"), schema) == [text for text, _ in ROWS]


@pytest.mark.parametrize("text", ["odd", "even"])
def test_zero_byte_before_a_line_end_is_refused_by_line(text):
    path = write_file("a.csv", format_csv(REVIEWS) + f"{text},good\0\n")
    assert "line 62 holds a zero byte" in get_error_message(load_pairs, path)


def test_table_of_repeated_headers_is_empty():
    assert "it has no rows" in get_error_message(load_pairs, write_file("a.csv", "text,label\n" * 2), header=True)
