import json
import re
from pathlib import Path

import numpy as np
import pytest
from servers import threaded
from test_imported import tagger as imported
from test_serve import post
from toys import tagged

import firth
from firth.pretrained.heads import HeadedModel, TokenLogits
from firth.tag.imported import ImportedScorer
from firth.tag.redaction.identifiers import identifiers_in
from firth.tag.redaction.names import redacted

TEXT, GONE = "Then Zed Quoson sailed to Port Mib.", "Then [PERSON_1] sailed to [PLACE_1]."


@pytest.fixture(scope="module")
def tagger():
    sentences, tags = tagged()
    plain = [
        ["Rain", "fell", ",", '"', "on", "é", '"', "=", ";", "\\", "."],
        ["to", "on"],
        ["Rain"],
    ] * 9
    return firth.Tagger().fit(sentences + plain, tags + [["O"] * len(x) for x in plain])


@pytest.fixture
def redact(tagger, run):
    tagger.save("m")
    return lambda *arguments, **rest: run("predict", "m", "--redact", *arguments, **rest)


@pytest.mark.parametrize(
    "marked",
    [
        "Write to <EMAIL jo.o'neil+x@mail.example.co.uk>, or (<EMAIL émile@exemple.fr>).",
        "Call <PHONE +44 20 7946 0958> or <PHONE (415) 555-0132> or <PHONE 415.555.0132>.",
        "<PHONE 07700 900123>, <PHONE 06 12 34 56 78>, <PHONE 030/1234567>; <PHONE 4155552671>",
        "<PHONE +1-202-555-0143 ext. 12> <PHONE +49 (0)30 901820>, <PHONE 555-0132>",
        "On 2024-03-15 <PHONE 020 7946 0958> <PHONE 020 7946 0959> rang; tel: <PHONE 91234567>",
        "<PHONE ＋８１ ３ １２３４ ５６７８> and <PHONE +33\xa01\xa042\xa068\xa053\xa000>",
        "<CARD 4111 1111 1111 1111> 12/26, <CARD 5500-0000-0000-0004>, <CARD 378282246310005>.",
        "<IBAN DE89 3704 0044 0532 0130 00> from <IBAN gb82west12345698765432> today",
        "From <IP 192.168.0.12>:8080, <IP 2001:db8::8a2e:370:7334> and <IP 10.0.0.1>.",
        "Order 12345678 of 15/03/2024 at 12:30:45 cost 1,299.00 or 3.14159265; see #4155552671.",
        "He won 6-4 6-3 7-6 ( 7-5 ) 6-2, with 65 71 69 70 68; Leeds 0 1 2 14 9 21 3 0 12",
        "4111 1111 1111 1112, DE89370400440532013001, 999.1.1.1, std::map, INV-2024001, 1999-2004",
    ],
)
def test_identifiers_are_found_by_their_form(marked):
    text = re.sub(r"<\w+ (.*?)>", r"\1", marked)
    found = [(kind, text[start:end]) for start, end, kind in identifiers_in(text)]
    assert found == re.findall(r"<(\w+) (.*?)>", marked)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        (
            "Ruiz wrote. <PER Ana Ruiz> met <PER Bo Li>. RUIZ's son, ana and Li. Ruizes.",
            "[PER_1] wrote. [PER_1] met [PER_2]. [PER_1]'s son, [PER_1] and [PER_2]. Ruizes.",
        ),
        ("<PER Will Müller> will ask Muller and Will", "[PER_1] will ask [PER_1] and [PER_1]"),
        ("<PER Ana Ruiz>, then <LOC Ruiz>", "[PER_1], then [PER_1]"),
        ("<ORG Bank of Oz>: a Bank, bank of oz", "[ORG_1]: a Bank, [ORG_1]"),
        ("al-<PER Ras>hid, <PER Jo>-Ann, <LOC Oslo>-based", "[PER_1], [PER_2], [LOC_1]-based"),
        (
            "<PER Ana\nRuiz> at <PER ana>@x.org, ana@x.org",
            "[PER_1]\n[PER_2] at [EMAIL_1], [EMAIL_1]",
        ),
        ("[<ORG PER_1>] met <PER Jo> at /u/jo/7", "[PER_1] met [PER_2] at /u/[PER_2]/7"),
        ("<PER 王小明>说，王小明来了", "[PER_1]说，[PER_1]来了"),
    ],
)
def test_a_name_that_is_found_once_goes_everywhere(marked, expected):
    text, entities = "", []
    for before, label, name in re.findall(r"([^<]*)(?:<(\w+) ([^>]*)>)?", marked):
        text += before + name
        entities += [firth.Entity(name, len(text) - len(name), len(text), label, 0.9)] * bool(name)
    [result] = redacted([text], [entities])
    assert result.redacted == expected
    assert all(expected[x.start : x.end] == x.text for x in result.entities)


@pytest.mark.parametrize(
    ("name", "encoding", "content"),
    [
        ("t.txt", "utf-8", "{}\r\n\r\n  Rain fell\té \r\n{}"),
        ("t.csv", "utf-8-sig", '"id","text"\r\n"007","{} ""é"",\r\nRain"\r\n\r\n"=1",{}\r\n'),
        ("t.csv", "cp1252", "id;text;n\n1; {} é é é;1,50\n2;;\n"),
        ("t.csv", "utf-8", '{}\n\nid,text,copy\n1,"{} \\"on\\"",x\n2,{},{}\n3,Rain fell,y\n'),
        ("t.tsv", "utf-16", 'id\ttext\n1\t"on" {}\n2\t{}\n'),
        ("t.jsonl", "utf-8", '{"n":1.50, "text":"{} \\u00e9","m":{"a":null}}\n{"text": "{} é"}\n'),
        (
            "t.csv",
            "utf-8",
            "sentence_id,text,n\n1,Rain,x\n1,fell,y\n" + "2,on,z\n" * 20 + "3,{},y\n",
        ),
        ("t.jsonl", "utf-8", '{"id": 1, "text": "{}", "tokens": ["a", "b"]}\n'),
        ("t.json", "utf-8", '[\n  {"data": {"text": "{}"}, "id": 1},\n {"data": {"text": null}}]'),
    ],
)
def test_every_other_byte_of_a_file_stays(redact, name, encoding, content):
    Path(name).write_bytes(content.replace("{}", TEXT).encode(encoding))
    for _ in range(2):
        redact(name, "-o", f"out-{name}")
    assert Path(f"out-{name}").read_bytes() == content.replace("{}", GONE).encode(encoding)


def test_a_folder_comes_back_as_a_folder(redact):
    Path("in/sub").mkdir(parents=True)
    Path("in/sub/quoson.txt").write_bytes(f"\ufeff{TEXT}\r\n\r\nRain fell, quoson.".encode())
    Path("in/b.md").write_bytes(b"Rain fell\n")
    assert "File names are not redacted" in redact("in", "-o", "out").stderr
    expected = f"\ufeff{GONE}\r\n\r\nRain fell, [PERSON_1].".encode()
    assert Path("out/sub/quoson.txt").read_bytes() == expected
    assert Path("out/b.md").read_bytes() == b"Rain fell\n"
    assert "overlap" in redact("in", "-o", "in/out", status=2).stderr
    Path("out/b.md").write_text("edited")
    assert "has been changed" in redact("in", "-o", "out", status=2).stderr


def test_no_output_repeats_the_original(redact, tagger):
    Path("t.csv").write_text(f"id,text,copy\n1,{TEXT} jo@x.org,{TEXT} jo@x.org\n")
    Path("t.conll").write_text("".join(f"{word} O\n" for word in TEXT[:-1].split()))
    said = [
        redact(name, *flags).stdout for name in ("t.csv", "t.conll") for flags in ([], ["--json"])
    ]
    for name in ("o.jsonl", "o.tsv"):
        redact("t.csv", "-o", name)
        said.append(Path(name).read_text())
    with threaded(tagger) as client:
        said.append(str(post(client, "/predict", TEXT, redact=True)))
    said += [redact(stdin=TEXT).stdout, repr(firth.predict(tagger, [TEXT], redact=True))]
    assert all("[PERSON_1]" in x and not re.search("Zed|Quoson|Mib|jo@", x) for x in said)
    assert json.loads(said[1])["redacted"] == f"{GONE} [EMAIL_1]"
    assert tagger.redact([TEXT, GONE, "", None]) == [GONE, GONE, "", ""]


def test_other_columns_of_text_are_named_or_redacted_together(redact):
    rows = f"1,{TEXT},Rain fell on quoson,jo@x.org,open\n" * 3
    Path("t.csv").write_text(f"id,text,note,from,state\n{rows}")
    assert "columns 'note', 'from' of" in redact("t.csv").stderr
    done = redact("t.csv", "--text", "text", "--text", "note", "--text", "from")
    assert done.stdout.splitlines()[1] == f"1,{GONE},Rain fell on [PERSON_1],[EMAIL_1],open"
    assert "Not redacted" not in done.stderr


def test_a_letter_s_names_go_from_all_its_lines(redact):
    lines = redact(stdin=f"{TEXT}\nRain fell , Quoson .\n").stdout.splitlines()
    assert lines == [GONE, "Rain fell , [PERSON_1] ."]


def test_nothing_past_the_window_is_missed(tmp_path):
    model = imported(tmp_path, ["O", "B-PER", "I-PER"])
    assert "dog" not in model.redact(["cat " * 300 + "dog"], min_probability=1e-4)[0]


def test_a_cased_model_finds_a_name_that_has_no_capitals(tmp_path, monkeypatch):
    def by_capitals(self, texts):
        words = [(i, x) for i, text in enumerate(texts) for x in re.finditer(r"\S+", text)]
        values = np.array([[0, 9, -9] if x[0] == "Okafor" else [0, -9, -9] for _, x in words], "f")
        owners, spans = zip(*((i, x.span()) for i, x in words), strict=True)
        return TokenLogits(values, np.array(owners), np.array(spans))

    monkeypatch.setattr(HeadedModel, "token_logits", by_capitals)
    monkeypatch.setattr(ImportedScorer, "needs_capitals", True)
    model = imported(tmp_path, ["O", "B-PER", "I-PER"])
    texts = ["Ask Jo. Hi its okafor here", "", "Ask Okafor"]
    assert model.redact(texts) == ["Ask Jo. Hi its [PER_1] here", "", "Ask [PER_1]"]
    assert model.redact(texts[2:]) == ["Ask [PER_1]"]


def test_evaluate_counts_the_words_left_and_lost(tagger):
    words = ["Then", "Zed", "Quoson", "sailed", "to", "Port", "Mib", "."]
    tags = ["B-PERSON", "I-PERSON", "I-PERSON", "O", "O", "O", "B-PLACE", "O"]
    figures = tagger.evaluate([words], [tags])["redaction"]
    assert (figures["entity_words_left"], figures["other_words_lost"]) == (1 / 4, 1 / 3)
    assert [kind["left"] for kind in figures["kinds"]] == pytest.approx([1 / 3, 0])


def test_tags_that_mark_no_entities_cannot_redact():
    with pytest.raises(firth.FirthError, match="tags that mark entities"):
        firth.Tagger().fit([["a", "b"]], [["X", "Y"]]).redact(["a"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'{"a": "Then Z\u0065d Quoson sailed\nQuoson\n"}',
         r'{"a": "Then [PERSON_1] sailed\n[PERSON_1]\n"}'),
        ("jo&#64;x.org &amp; jo%40x.org", "[EMAIL_1] &amp; [EMAIL_1]"),
        ("on +44&nbsp;20&nbsp;7946&nbsp;0958", "on [PHONE_1]"),
        ("on +1 415 555\n2671. 4111 1111\n1111 1111.", "on [PHONE_1]. [CARD_1]."),
        ("202.555.0143x12, 212-555-0187/212-555-0199", "[PHONE_1], [PHONE_2]/[PHONE_3]"),
        ("07911 123456/07911 654321", "[PHONE_1]/[PHONE_2]"),
        (f"on\n\n{'SGVs1G' * 12}\nCg==", "on\n\n[ENCODED_1]"),
    ],
)  # fmt: skip
def test_escapes_and_line_breaks_hide_nothing(tagger, text, expected):
    assert tagger.redact([text], min_probability=0.9) == [expected]
