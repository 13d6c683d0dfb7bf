"""The same rows, saved in every form that firth reads."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import openpyxl
import pandas
import pyarrow
import pytest
import xlwt

import firth
from firth.data.examples import Layout, read_examples
from firth.data.io import decoding
from firth.data.readers.texts import Dataset, read_inputs, running_text

ROWS = [
    (f'The café, number {i}; a "fine" one | really', ["NA", "007", "1.0", "7"][i % 4])
    for i in range(60)
]
GRID = [("text", "label"), *ROWS]
FRAME = pandas.DataFrame(ROWS, columns=GRID[0])
LINES = FRAME.to_json(orient="records", lines=True)


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def delimited(rows=GRID, **options):
    csv.writer(buffer := io.StringIO(), **options).writerows(rows)
    return buffer.getvalue()


def xls(buffer):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for r, row in enumerate(GRID):
        for c, cell in enumerate(row):
            sheet.write(r, c, cell)
    book.save(buffer)


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, data in members.items():
            (entry := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


FORMS = {
    "csv": delimited(),
    "sep line": "sep=^\r\n" + delimited(delimiter="^"),
    "titles": "Survey, spring\n\nExported: today\n" + delimited(delimiter=";"),
    "bare semicolons": "label;text\n"
    + "".join(f'{y};"{x.replace(chr(34), chr(34) * 2)}"\n' for x, y in ROWS),
    "unquoted tabs": "".join(f"{x}\t{y}\r" for x, y in ROWS),
    "backslashes": delimited(doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
    "fenced csv": f"```csv\n{delimited()}```\n",
    "utf-16": delimited(delimiter="\t").encode("utf-16"),
    "cp1252": delimited().encode("cp1252"),
    "json lines": LINES,
    "fenced json": f"```json\n{LINES}\n```",
    "commented json": f"// exported today\n# by a script\n{LINES}",
    "array": FRAME.to_json(orient="records", indent=2),
    **{f"pandas {o}": FRAME.to_json(orient=o) for o in ("columns", "index", "split", "table")},
    "lists": json.dumps(FRAME.to_dict("list")),
    "fasttext": "".join(f"__label__{y} {x}\n" for x, y in ROWS),
    "xlsx": written(lambda buffer: FRAME.to_excel(buffer, index=False, engine="openpyxl")),
    "ods": written(lambda buffer: FRAME.to_excel(buffer, index=False, engine="odf")),
    "xls": written(xls),
    "parquet": written(FRAME.to_parquet),
}
PACKINGS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped({"export/data": data, "README.md": b"notes", "__MACOSX/x": b""}),
    "tar": lambda data: tarred({"./data": data}),
}


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def rows_of(path, **layout):
    data = read_examples([path], Layout(**layout), labels=True)
    return list(zip(data.texts, data.labels, strict=True))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data"):
        (tmp_path / name).write_bytes(as_bytes(content))
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", FORMS)
def test_every_form_in_every_packing_from_a_file_or_a_pipe(form, saved, monkeypatch):
    for packing, pack in PACKINGS.items():
        data = pack(as_bytes(FORMS[form]))
        assert rows_of(saved(data)) == ROWS, packing
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert [t for part in read_inputs(Dataset(["-"])) for t in part.texts] == list(FRAME.text)


@pytest.mark.parametrize("form", FORMS)
def test_blocks_may_end_anywhere(form, saved, monkeypatch):
    for size in (97, 256, 1001):
        monkeypatch.setattr(decoding, "BLOCK_BYTES", size)
        assert rows_of(saved(FORMS[form])) == ROWS


@pytest.mark.parametrize("form", ["csv", "json lines", "fasttext", "xlsx", "parquet"])
def test_a_table_as_a_corpus_gives_only_its_texts(form, saved):
    text = "".join(running_text(Dataset([saved(FORMS[form])])))
    assert text.splitlines() == list(FRAME.text)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_a_packed_folder_is_labelled_by_its_subfolders(pack, saved):
    members = {f"set/{y}/{i}.txt": x.encode() for i, (x, y) in enumerate(ROWS)}
    path = saved(pack(members | {"set/7/.DS_Store": b"\0\1", "README": b"hi", "about.csv": b"a,b"}))
    assert sorted(row for row in rows_of(path) if row[1]) == sorted(ROWS)
    assert "".join(running_text(Dataset([path / "set/007/1.txt"]))).strip() == ROWS[1][0]


def test_a_linked_class_is_followed_and_a_loop_is_not(tmp_path):
    for folder in ("set/a", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "1.txt").write_text(folder)
    (tmp_path / "set/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/a/loop").symlink_to(tmp_path / "set")
    assert rows_of(tmp_path / "set") == [("set/a", "a"), ("elsewhere", "b")]


@pytest.mark.parametrize(
    ("text", "encodings"),
    [
        ("It’s a nice café, but £5 for a tea – really?", ["cp1252"]),
        ("Schöne Grüße, die süßen Äpfel waren köstlich", ["cp1252", "mac-roman", "cp850"]),
        ("Balíček přišel pozdě a krabice byla poškozená, děkuji", ["cp1250", "iso8859-2"]),
        ("Kargom çok geç geldi, iade istiyorum. Teşekkür ederim, sağ olun", ["cp1254"]),
        ("Посылка опоздала", ["cp1251", "koi8-r", "cp866", "iso8859-5"]),
        ("配送が遅い", ["cp932", "euc_jp", "iso-2022-jp"]),
        ("我的包裹还没有到，请退款", ["gbk"]),
    ],
)
def test_one_cell_in_a_legacy_encoding_is_enough(text, encodings, saved):
    for encoding in encodings:
        path = saved(delimited([*[("my parcel is late", "a")] * 9, (text, "b")]).encode(encoding))
        with pytest.warns(firth.FirthWarning, match=r"not UTF-8.*encoding="):
            assert rows_of(path)[-1] == (text, "b"), encoding


def test_a_named_encoding_overrules_the_guess(saved):
    assert rows_of(saved("text,label\nдa,x\n".encode("cp1251")), encoding="cp1251") == [("дa", "x")]


def test_composed_and_decomposed_labels_are_one_class(saved):
    path = saved(f"text,label\na,café\nb,{unicodedata.normalize('NFD', 'café')}\n")
    assert rows_of(path) == [("a", "café"), ("b", "café")]


def test_a_sheet_with_a_header_wins_over_longer_notes(tmp_path):
    book = openpyxl.Workbook()
    for _ in range(99):
        book.active.append(["A note about the data.", "x"])
    sheet = book.create_sheet("tickets")
    for row in GRID:
        sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    with pytest.warns(firth.FirthWarning, match=r"'tickets'.*sheet="):
        assert rows_of(path) == ROWS
    assert len(rows_of(path, sheet="1")) == 99
    with pytest.raises(firth.FirthError, match="sheet= one of 'Sheet', 'tickets'"):
        rows_of(path, sheet="other")


def test_a_rare_separator_can_be_named(saved):
    path = saved("text~label\nup and down~a\nleft and right~b\n")
    with pytest.raises(firth.FirthError, match="separator="):
        rows_of(path)
    assert rows_of(path, separator="~") == [("up and down", "a"), ("left and right", "b")]


def test_a_sound_quoted_cell_is_kept_though_its_lines_look_like_rows(saved):
    with pytest.warns(firth.FirthWarning, match="line 2.*look like rows"):
        assert rows_of(saved('text;label\n"one; two\nthree";a\n')) == [("one; two\nthree", "a")]


def test_a_markdown_table(saved):
    path = saved("| text | label |\n|---|:--:|\n| one, two | a |\n| three | b |\n")
    assert [(x.strip(), y) for x, y in rows_of(path)] == [("one, two", "a"), ("three", "b")]


def test_a_fault_late_in_a_file_has_its_line(saved, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 101)
    for content, message in [
        (delimited() + '"never closed,a\r\nmore,b\r\n', "line 62: a quoted cell"),
        (LINES.replace("\n", "\r\n") + '{"text": "open\n{"text": "b"}', "line 61: not valid JSON"),
        (FORMS["array"][:-2], "cut short"),
    ]:
        with pytest.raises(firth.FirthError, match=message):
            rows_of(saved(content))


def test_inspect_shows_how_a_file_was_understood(run):
    Path("t.csv").write_bytes(
        "Nr;Review;Class\n1;Café;a\n2;CAFÉ;b\n3;so so good;a\n".encode("utf-16")
    )
    facts = json.loads(run("inspect", "t.csv", "--json").stdout)
    expected = {
        "format": "CSV (semicolons)",
        "encoding": "utf-16",
        "columns": {"text": "Review", "label": "Class"},
        "rows": 3,
        "labels": {"a": 2, "b": 1},
        "lengths": {"shortest": 4, "median": 4, "longest": 10},
        "duplicates": 1,
    }
    assert {name: facts[name] for name in expected} == expected
