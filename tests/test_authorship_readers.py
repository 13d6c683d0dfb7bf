"""Documents, the layouts that name their authors, and PAN's problems."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import pytest

import firth
from firth.data.readers.authors import read_authored, read_documents
from firth.data.readers.problems import read_problems
from firth.data.readers.texts import Dataset

TEXT = "“Déjà vu,” she said – and it wasn’t the café’s first crème brûlée.\nNor its last.\n"


@pytest.fixture(autouse=True)
def put(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*paths, text="some words"):
        for path in map(Path, paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")

    return write


def text_of(path):
    (document,) = read_documents(Dataset([path]))
    assert document.sha256 == hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return document.text


def authors_in(*paths, **how):
    return {Path(d.name).name: d.author for d in read_authored(Dataset(paths), **how)}


def write_docx(path, body):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{space}">{body}</w:document>')


def write_pdf(path, *pages):
    from pypdf import PdfWriter
    from pypdf.generic import DictionaryObject, NameObject, StreamObject

    def entries(**values):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    writer = PdfWriter()
    font = entries(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for lines in pages:
        page, stream = writer.add_blank_page(600, 800), StreamObject()
        shown = "".join(f"({line}) Tj 0 -14 Td " for line in lines)
        stream.set_data(f"BT /F1 12 Tf 50 750 Td {shown}ET".encode())
        page.replace_contents(stream)
        page[NameObject("/Resources")] = entries(Font=entries(F1=font))
    writer.write(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_in_any_encoding(encoding):
    Path("a.txt").write_bytes(TEXT.encode(encoding))
    assert text_of("a.txt") == TEXT


def test_a_docx_is_read_as_it_stands_after_tracked_changes():
    write_docx(
        "a.docx",
        "<w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr><w:r><w:t>Sp</w:t></w:r><w:r><w:t>lit</w:t>"
        "<w:tab/></w:r><w:del><w:r><w:delText>gone</w:delText></w:r></w:del>"
        "<w:ins><w:r><w:t>&lt;added</w:t></w:r></w:ins></w:p>"
        "<w:tbl><w:tc><w:p><w:r><w:t>cell</w:t></w:r></w:p></w:tc></w:tbl>",
    )
    assert text_of("a.docx") == "Split\t<added\ncell\n"


def test_a_docx_may_not_unpack_without_bound(monkeypatch):
    monkeypatch.setattr("firth.core.limits.WORD_BYTES", 10**6)
    write_docx("a.docx", "<w:p/>" * 200_000)
    with pytest.raises(firth.FirthError, match="unpacks to over 1 MB"):
        text_of("a.docx")


def test_a_pdf_has_its_split_words_joined_and_its_blank_pages_named():
    write_pdf("a.pdf", ["It was won-", "derful, Anglo-", "Saxon"], [])
    with pytest.warns(firth.FirthWarning, match=r"no text on 1 page \(2\)"):
        assert text_of("a.pdf").split() == ["It", "was", "wonderful,", "Anglo-Saxon"]
    write_pdf("scan.pdf", [])
    with pytest.raises(firth.FirthError, match="may be a scan"):
        text_of("scan.pdf")


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.docx", "as a Word file"), ("a.pdf", "as a PDF"), ("a.rtf", "Save it as docx")],
)
def test_an_unreadable_document_is_an_error_even_in_a_folder(put, name, message):
    put("known/x/1.txt", f"known/y/{name}")
    with pytest.raises(firth.FirthError, match=f"{name}.*{message}"):
        authors_in("known")


def test_a_folder_for_each_author_however_it_is_given(put):
    put("top/known/x/a_1.txt", "top/known/y/deep/b_2.txt", "top/known/README.md", "top/notes.txt")
    write_docx("top/known/y/3.docx", "<w:p><w:t>words</w:t></w:p>")
    Path("top/known/y/cover.png").write_bytes(bytes(range(256)) * 4 + bytes(99))
    wanted = {"a_1.txt": "x", "b_2.txt": "y", "3.docx": "y"}
    with pytest.warns(
        firth.FirthWarning, match=r"Left out 1 file .*(cover\.png|notes\.txt)"
    ) as said:
        assert authors_in("top") == wanted
    assert len(said) == 2
    assert authors_in("top/known") == authors_in("top/known/x", "top/known/y") == wanted
    assert authors_in("top/known/x", tested=["x", "y"]) == {"a_1.txt": "x"}
    Path("top/known/y/3.docx").unlink()
    assert authors_in(shutil.make_archive("all", "zip", "top")) == authors_in("top")


def test_authors_from_file_names_and_from_a_table(put):
    put("books/X_One_Two.txt", "books/J. Y_Three.txt", "books/list.txt")
    with pytest.warns(firth.FirthWarning, match=r"not named like Author_Title.txt: .*list.txt"):
        assert authors_in("books") == {"X_One_Two.txt": "X", "J. Y_Three.txt": "J. Y"}
    put("t.csv", text="topic,Author,text\nsea,x,some words\nsea,y|z,more words\n")
    assert list(authors_in("t.csv").values()) == ["x", "y|z"]
    put("loose/1.txt", "loose/2.txt")
    with pytest.raises(firth.FirthError, match=r"Cannot tell who wrote .*1.txt"):
        authors_in("loose")
    assert len(set(authors_in("loose", lenient=True).values())) == 2


def test_pan12_keeps_its_problems_apart(put):
    put(
        *(
            f"p/train/12{n}"
            for n in ("AtrainA1.txt", "AtrainB1.TXT", "CtrainA1.txt", "Esample01.txt")
        )
    )
    put("p/test/12Btest01.txt", "p/test/12Btest02.txt", "p/test/12Ctest01.txt")
    put(
        "p/test/ground-truth.txt",
        text="file 12Btest01 = B \nfile 12Btest02 = None\nfile 12Ctest01 = A 0",
    )
    with pytest.raises(firth.FirthError, match=r"'A', 'C'\. Choose one with problem="):
        authors_in("p/train")
    assert authors_in("p", problem="B") == {"12AtrainA1.txt": "A", "12AtrainB1.TXT": "B"}
    assert list(authors_in("p", problem="B", tested=["A", "B"]).values()) == ["B", "None"]
    assert authors_in("p/test", problem="C", tested=["A", "B"]) == {"12Ctest01.txt": "A"}


def test_pan14_folders(put):
    put("p/E1/known01.txt", "p/E1/known02.txt", "p/E2/known01.txt", text="known")
    put("p/E1/unknown.txt", "p/E2/unknown.txt", text="\ufeffasked")
    put("p/truth.txt", text="\ufeffE1 Y\r\nE2 N\r\n")
    found = read_problems(Dataset(["p"]), truth=True)
    facts = [(p.id, len(p.known), p.questioned.text, p.same) for p in found]
    assert facts == [("E1", 2, "asked", True), ("E2", 1, "asked", False)]
    assert read_problems(Dataset(["p/E2"]), truth=True) == found[1:]
    put("p/E3/known01.txt")
    with pytest.raises(firth.FirthError, match="E3 is not a whole problem"):
        read_problems(Dataset(["p"]))


@pytest.mark.parametrize(
    ("second", "answer", "message"),
    [
        ({"id": "b", "pair": ["x"]}, True, 'line 2: "pair" is .* two texts'),
        ({"id": "a", "pair": ["x", "y"]}, True, "line 2: the id 'a' is missing or repeated"),
        ({"id": "c", "pair": ["x", "y"]}, True, "no answer for 'c'"),
        ({"id": "b", "pair": ["x", "y"]}, "maybe", "line 2: the answer is 'maybe'"),
    ],
)
def test_a_fault_in_pairs_or_truth_is_placed(put, second, answer, message):
    put("pairs.jsonl", text="\n".join(map(json.dumps, [{"id": "a", "pair": ["x", "y"]}, second])))
    truth = [{"id": "a", "same": False}, {"id": "b", "same": answer}]
    put("truth.jsonl", text="\n".join(map(json.dumps, truth)))
    with pytest.raises(firth.FirthError, match=message):
        read_problems(Dataset(["."]), truth=True)
