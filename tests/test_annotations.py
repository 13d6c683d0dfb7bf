"""Annotation tools' files, as they really save them."""

import json
import zipfile
from pathlib import Path

import pytest
from test_tagger import BILSTM
from toys import tagged

import firth
from firth.data.dataset import Dataset
from firth.metrics.spans import spans_of
from firth.tag.reading import read_tagged


def spans(*paths):
    return [
        [(" ".join(one.words[start:end]), kind) for kind, start, end in spans_of(one.tags)]
        for one in read_tagged(Dataset(paths))
    ]


def save(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize(
    ("name", "sentences"),
    [
        ("utf16_offsets.jsonl", 60),
        ("per_annotator", 45),
        ("prodigy_binary_spans.jsonl", 11),
        ("brat", 48),
        ("webanno.tsv", 48),
        ("dataturks.jsonl", 48),
    ],
)
def test_each_reported_file_gives_a_person_and_a_place_in_each_sentence(shared, name, sentences):
    found = spans(shared / "inputs" / "reports" / name)
    assert [sorted(kind for _, kind in own) for own in found] == [["LOC", "PER"]] * sentences
    assert all(text.istitle() and len(text) > 3 for own in found for text, _ in own)


@pytest.mark.parametrize(
    ("text", "start"), [("🎉🎉 Hi Jo Li.", 8), ("🎉🎉 Hi Jo Li.", 6), ("Hi\r\nand\r\nJo Li.", 7)]
)
def test_offsets_are_read_as_the_tool_counted_them(text, start, tmp_path):
    path = save(tmp_path / "t.jsonl", {"text": text, "label": [[start, start + 5, "PER"]]})
    assert spans(path) == [[("Jo Li", "PER")]]


def test_annotators_vote_and_one_who_did_nothing_has_no_say(tmp_path):
    votes = [[[0, 2, "PER"]], [[0, 2, "PER"], [3, 7, "X"]], [[0, 2, "PER"]], [], []]
    paths = [
        save(tmp_path / f"{i}.jsonl", {"text": "Jo left", "label": x}) for i, x in enumerate(votes)
    ]
    with pytest.warns(firth.FirthWarning, match="disagree on 1 text"):
        assert spans(*paths) == [[("Jo", "PER")]]


def test_a_rejected_span_is_left_out_of_its_text(tmp_path):
    asked = [("Jo left Oz", 0, "accept"), ("Jo left Oz", 3, "reject"), ("Jo left Oz", 8, "accept")]
    records = [
        {"text": text, "spans": [{"start": at, "end": at + 2, "label": "X"}], "answer": answer}
        for text, at, answer in [*asked, ("No one", 0, "reject")]
    ]
    assert spans(save(tmp_path / "t.jsonl", *records)) == [[("Jo", "X"), ("Oz", "X")]]


def test_brat_s_files_are_read_in_pairs_however_they_are_given(tmp_path, run):
    Path("d").mkdir()
    Path("d/a.txt").write_bytes(b"Jo\r\nLi left Oz")
    Path("d/a.ann").write_text(
        "T1\tPER 0 2;4 6\tJo Li\nR1\tIn Arg1:T1 Arg2:T2\nT2\tLOC 12 14\tOz\n"
    )
    for name in ("b.txt", "annotation.conf"):
        Path("d", name).write_text("Not yet")
    with zipfile.ZipFile("d.zip", "w") as archive:
        for path in Path("d").iterdir():
            archive.write(path)
    for paths in (["d"], ["d.zip"], ["d/a.ann"], ["d/a.txt", "d/a.ann"]):
        assert spans(*paths) == [[("Jo Li", "PER"), ("Oz", "LOC")]]
    assert "B-PER" in run("inspect", "d").stdout
    Path("d/a.txt").unlink()
    assert "has no a.txt" in run("train", "tagger", "d", "-o", "m", status=2).stderr


def test_webanno_s_entities_are_chosen_among_its_layers(tmp_path):
    (tmp_path / "t.tsv").write_text(
        "#FORMAT=WebAnno TSV 3.3\n#T_SP=x.type.pos.POS|PosValue\n"
        "#T_SP=x.type.NamedEntity|identifier|value\n#T_RL=x.Link|kind|BT_x\n\n\n"
        "#Text=Oz Bank Jo Li\n"
        "1-1\t0-2\tOz\tNN\t*[1]|*[2]\tLOC[1]|MY\\_ORG[2]\t_\t_\t\n"
        "1-2\t3-7\tBank\tNN\tQ1[2]\tMY\\_ORG[2]\t_\t_\t\n"
        "1-3\t8-10\tJo\tNN\t*\tPER\tof\t1-1\t\n1-4\t11-14\tLis\tNN\t_\t_\t_\t_\t\n"
        "1-4.1\t11-13\tLi\t_\t*\tPER\t_\t_\t\n"
    )
    assert spans(tmp_path / "t.tsv") == [[("Oz Bank", "MY_ORG"), ("Jo", "PER"), ("Lis", "PER")]]


@pytest.mark.parametrize("options", [{}, BILSTM])
def test_a_word_with_no_tag_is_neither_taught_nor_scored(options):
    sentences, tags = tagged()
    for row in tags[::2]:
        row[-3:-1] = "-", "-"
    model = firth.Tagger(**options).fit(sentences, [*tags[:-1], ["-"] * len(tags[-1])])
    assert "-" not in model.describe()["tags"]
    assert model.evaluate(*tagged(40, seed=1))["f1"] > 0.9
    figures = model.evaluate(sentences, tags)
    assert figures["tokens"] == sum(tag != "-" for row in tags for tag in row)
    assert figures["precision"] > 0.95


def test_spacy_s_missing_tags_leave_a_file_of_spans(shared):
    model = firth.Tagger().fit(shared / "inputs" / "reports" / "missing_tags.conll")
    assert model.describe()["scheme"] == "BILOU"
    assert model.predict(["The parcel from Oslo reached Lila Moss late."])[0][5:7] == [
        "B-PER",
        "L-PER",
    ]
