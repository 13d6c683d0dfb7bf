"""Outputs: no command loses an input, a file of another kind, or a person's edits."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import SAVED

import firth
from firth import catalog
from firth.cli.main import COMMANDS, cli
from firth.core import output
from firth.core.options import options_of

EXAMPLES = Path(firth.__file__).parents[2] / "examples"
MINE = "text,label\nMy own work,kept\n"
QUESTIONED, KNOWN = "authorship/questioned.txt", "authorship/known"
# For each job, something to predict and something to score.
DATA = {
    "attribution": (QUESTIONED, KNOWN),
    "verification": ("authorship/problems", "authorship/problems"),
    "regressor": ("new.txt", "ratings.csv"),
    "tagging": ("new.txt", "entities.conll"),
    "question answering": ("stories.jsonl", "stories.txt"),
    "reading": ("contexts.csv", "contexts.csv"),
    "language model": ("new.txt", "corpus.txt"),
}
SUFFIXES = {"output": ".csv", "report": ".html", "suspects": ".csv"}
# The commands that belong to no job, up to the name of their output.
OTHERS = [
    ("duplicates tickets.csv -o", ".csv"),
    (f"encode {SAVED['skipgram']} new.txt -o", ".npy"),
    (f"encode {SAVED['bag']} new.txt -o", ".npz"),
    (f"encode {SAVED['skipgram']} new.txt -o", ".jsonl"),
    (f"encode {SAVED['skipgram']} new.txt -o", ".parquet"),
    ("plot vectors.vec -o", ".html"),
    ("plot vectors.vec -o", ".svg"),
    ("align vectors.vec vectors.bin -o", ".firth"),
    ("convert vectors.bin", ".txt"),
    ("convert vectors.vec --to glove", ".txt"),
    ("convert vectors.vec", ".firth"),
    ("convert plurals.data --to babi", ".txt"),
    ("train linear tickets.csv -o m --suspects", ".csv"),
    ("train bag tickets.csv -o", ".csv"),
    (f"predict {SAVED['tagger']} entities.conll -o", ".conll"),
    (f"predict {SAVED['tagger']} tickets.csv --redact -o", ".csv"),
    (f"predict {SAVED['linear']} new.txt -o", ".jsonl"),
    (f"attribute {KNOWN} {QUESTIONED} -o", ".csv"),
    (f"verify {KNOWN}/author-a {QUESTIONED} --impostors authorship/impostors.csv -o", ".csv"),
    (f"survey {KNOWN} -o", ".csv"),
    (f"survey {KNOWN} --report", ".html"),
]


def of_every_job():
    """Each output of each verb, once, with the first saved model that has the verb."""
    seen = set()
    for name, entry in catalog.kinds().items():
        inputs, scored = DATA.get(entry.job.name, ("new.txt", "tickets.csv"))
        text = inputs if entry.job.name in ("attribution", "verification") else "Who?"
        text += " Ann" * (entry.job.name == "reading")
        arguments = {"predict": inputs, "suggest": "new.txt", "evaluate": scored, "explain": text}
        for verb_name, rest in (arguments | {"compare": f"copy.firth {scored}"}).items():
            verb = getattr(entry.job.load(), verb_name)
            if verb and name in SAVED and verb not in seen and "vectors" not in entry.job.name:
                if (name, verb_name) == ("topics", "evaluate"):
                    continue  # its reports need rows that are labelled with its own topics
                seen.add(verb)
                for option in sorted(SUFFIXES.keys() & options_of(verb).keys()):
                    suffix = ".jsonl" if (name, verb_name) == ("tagger", "suggest") else None
                    yield f"{verb_name} {SAVED[name]} {rest} --{option}", suffix or SUFFIXES[option]


@pytest.fixture(autouse=True)
def examples(run, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / ".cache")


@pytest.mark.parametrize(
    ("command", "suffix"),
    [*of_every_job(), *OTHERS],
    ids=lambda value: value.replace(f"{Path(__file__).parents[1]}/fixtures/", ""),
)
def test_an_output_replaces_only_its_own_kind(run, command, suffix):
    command, path = command.split(), Path(f"out{suffix}")
    if "copy.firth" in command:
        shutil.copy(command[1], "copy.firth")
    path.write_text(MINE)
    path.chmod(0o600)
    assert "--overwrite" in run(*command, path, status=2).stderr
    assert path.read_text() == MINE
    run(*command, path, "--overwrite")
    run(*command, path)
    assert path.read_bytes() != MINE.encode() and stat.S_IMODE(path.stat().st_mode) == 0o600
    if suffix in (".csv", ".conll") and command[-2:] != ["tickets.csv", "-o"]:
        path.write_bytes(edited := path.read_bytes() + b"checked by hand\n")
        assert "has been changed" in run(*command, path, status=2).stderr
        assert path.read_bytes() == edited


@pytest.mark.parametrize("name", list(catalog.MODELS))
def test_no_training_replaces_a_table_or_any_of_its_inputs(run, name):
    entry = catalog.MODELS[name]
    assert "not a firth model" in run("train", name, "new.txt", "-o", "test.csv", status=2).stderr
    shutil.copy(SAVED["skipgram"], "m")
    declared = options_of(entry.load()) | options_of(entry.job.load().train)
    flags = {
        flag.name: flag.opts[0]
        for flag in cli.get_command(None, "train").get_command(None, name).params
    }
    named = [
        ("new.txt", flags[key], "m") for key, o in declared.items() if o.is_input and key in flags
    ]
    for inputs in [("m",), *named]:
        said = run("train", name, *inputs, "-o", "m", "--overwrite", status=2).stderr
        assert "also an input" in said


def test_every_command_with_an_output_is_tried():
    tried = {command.split()[0] for command, _ in [*of_every_job(), *OTHERS]}
    for name in COMMANDS.keys() - {"train"}:
        flags = {flag.name for flag in cli.get_command(None, name).params}
        assert ("overwrite" in flags) == (name in tried), name


def test_elsewhere_a_table_is_judged_by_what_it_holds(run):
    """On another machine, firth has no note of what it wrote."""
    for verb, name in (("predict", "said.csv"), ("suggest", "next.csv")):
        run(verb, SAVED["linear"], "new.txt", "-o", name)
        shutil.rmtree(".cache")
        run(verb, SAVED["linear"], "new.txt", "-o", name)
    shutil.rmtree(".cache")
    Path("next.csv").write_text(filled := Path("next.csv").read_text().replace(",,", ",fruit,", 1))
    for verb in ("suggest", "predict"):
        run(verb, SAVED["linear"], "new.txt", "-o", "next.csv", status=2)
    assert Path("next.csv").read_text() == filled


def test_python_keeps_the_same_rules(classifier):
    for write in (
        lambda **how: classifier.save("mine.csv", **how),
        lambda **how: firth.predict_to_file(classifier, "new.txt", "mine.csv", **how),
        lambda **how: firth.suggest(classifier, "new.txt", output="mine.csv", **how),
        lambda **how: firth.duplicates("tickets.csv", output="mine.csv", **how),
    ):
        Path("mine.csv").write_text(MINE)
        with pytest.raises(firth.FirthError, match="would be lost"):
            write()
        write(overwrite=True)
        assert Path("mine.csv").read_bytes() != MINE.encode()


def test_the_draft_of_a_private_file_is_private():
    Path("private").touch(0o600)
    with output.replacing("private") as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600


def test_updates_at_the_same_time_take_turns():
    firth.Index().fit({"a": "first"}).save("m")
    updates = []
    with output.locked("m"):
        for id in "bc":
            Path(f"{id}.csv").write_text(f"id,text\n{id},another\n")
            command = f"-m firth train index {id}.csv --from m -o m".split()
            updates.append(subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE))
        assert all(b"Waiting" in update.stderr.readline() for update in updates)
    assert [(update.communicate(), update.returncode)[1] for update in updates] == [0, 0]
    assert sorted(firth.load("m").ids) == ["a", "b", "c"]


def test_an_update_in_python_does_not_undo_another():
    firth.Index().fit({"a": "first"}).save("m")
    one, other = firth.load("m"), firth.load("m")
    one.add({"b": "second"}).save("m")
    one.add({"c": "third"}).save("m")
    with pytest.raises(firth.FirthError, match="Load it again"):
        other.add({"d": "fourth"}).save("m")
    assert list(firth.load("m").ids) == ["a", "b", "c"]


def test_dependencies_report_to_no_one(tmp_path):
    code = f"""import firth, os
firth.load({str(SAVED["transformer"])!r}).predict(["a cat"])
from huggingface_hub import constants
print(constants.HF_HUB_DISABLE_TELEMETRY, os.environ["ORT_DISABLE_TELEMETRY"])"""
    (home := tmp_path / "home").mkdir()
    clean = {k: v for k, v in os.environ.items() if not ("TELEMETRY" in k or k.startswith("XDG_"))}
    clean |= {
        "HOME": str(home),
        "NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR", str(Path.home() / ".cache/firth")),
    }
    assert subprocess.check_output([sys.executable, "-c", code], env=clean) == b"True 1\n"
    assert not list(home.iterdir())  # ONNX Runtime would store a device id there
