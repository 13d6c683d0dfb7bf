"""The public surface, as one line for each thing that a program can rely on.

`python tests/surface.py` prints it. `fixtures/surface.txt` holds that of the releases.
"""

import inspect
import json
import re
import shutil
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path
from unittest import mock

import click
from click.testing import CliRunner
from jobs import SAVED
from servers import threaded

import firth
from firth.cli.main import cli

TESTS = Path(__file__).resolve().parent
MODELS = [
    "attribution", "bag", "classifier", "cove", "doc2vec", "elmo", "han", "language-model",
    "linear-multilabel-encoder", "memory-based-columns", "memory-network", "skipgram", "tagger",
    "verification", "index", "regressor", "student",
]  # fmt: skip
PAIR = "authorship/known/author-a authorship/questioned.txt"
RUNS = f"""
models
train linear tickets.csv -o out
train classifier multilabel.csv -o out
train skipgram corpus.txt -o out
train doc2vec corpus.txt -o out
train bag corpus.txt -o out
train tagger entities.conll -o out
train attribution authorship/known -o out
train verification authorship/known -o out
predict classifier test.csv -k 2
predict classifier test.csv -o out.csv
predict linear-multilabel-encoder new.txt
predict regressor new.txt
predict student new.txt
predict tagger new.txt
predict tagger entities.conll
predict language-model new.txt
predict language-model --prompt cat
predict cove new.txt
predict memory-network stories.jsonl
predict attribution authorship/questioned.txt
predict verification {PAIR}
evaluate classifier test.csv --min-probability 0.5
evaluate linear-multilabel-encoder multilabel.csv
evaluate student new.txt
evaluate regressor ratings.csv --text text --label stars
evaluate tagger entities.conll
evaluate language-model corpus.txt
evaluate cove translations.tsv
evaluate elmo corpus.txt
evaluate elmo sentence-pairs.tsv
evaluate skipgram word-pairs.tsv analogies.txt
evaluate memory-network stories.txt
evaluate attribution authorship/known
evaluate verification authorship/problems
explain classifier the cat
explain han the cat
explain regressor the cat
explain memory-based-columns a,a,a
explain memory-network Ann left. Who?
explain attribution authorship/questioned.txt
explain verification {PAIR}
attribute authorship/known authorship/questioned.txt
verify {PAIR}
verify {PAIR} --impostors authorship/impostors.csv
encode skipgram new.txt -o out.npy
similar skipgram cat
similar doc2vec cat
similar index cat
compare classifier han test.csv
duplicates tickets.csv tickets.tsv
suggest classifier new.txt
survey authorship/known
plot skipgram -o out.svg
align skipgram skipgram
convert skipgram out.firth --bits 8
convert plurals.data out.txt --to babi
inspect tickets.csv
inspect corpus.txt
inspect entities.conll
inspect stories.txt
inspect vectors.vec
{"".join(f"inspect {model}{chr(10)}" for model in MODELS)}"""
# Under these, the keys are the user's labels or names.
DATA_KEYS = {"labels", "probabilities", "sections", "methods"}


def parameters(name, function):
    yield f"{name}()"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self":
            continue
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}() takes {parameter.name} in place {place}"
        yield f"{name}() takes {parameter.name}"
        if parameter.default is not parameter.empty:
            yield f"{name}() defaults {parameter.name} to {parameter.default!r}"
        elif parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            yield f"{name}() requires {parameter.name}"


def library():
    for name in firth.__all__:
        value = getattr(firth, name)
        yield f"firth.{name}"
        if not inspect.isclass(value):
            yield from parameters(name, value)
        elif not issubclass(value, Exception):
            yield from parameters(name, value)
            for member, attribute in inspect.getmembers(value):
                if not member.startswith("_"):
                    yield f"{name}.{member}"
                    if inspect.isfunction(attribute):
                        yield from parameters(f"{name}.{member}", attribute)
    for model in MODELS:
        yield from (f"{model}: .{name}" for name in vars(firth.load(model)) if name[0] != "_")


def flags_of(*words):
    with mock.patch.object(click.Command, "format_help", autospec=True) as shown:
        assert CliRunner().invoke(cli, [*words, "--help"]).exit_code == 0
    command, context, _ = shown.call_args.args
    name = f"firth {' '.join(words)}"
    yield name
    for option in command.params:
        if isinstance(option, click.Option):
            kind = "is a switch" if option.is_flag else "takes a value"
            yield from (f"{name} {flag} {kind}" for flag in option.opts + option.secondary_opts)
            flag = max(option.opts, key=len)
            if default := re.search(r"\[default: (\S+)]", option.get_help_record(context)[1]):
                yield f"{name} {flag} defaults to {default[1]}"
            if option.required:
                yield f"{name} requires {flag}"


def flags():
    for command in cli.list_commands(None):
        yield from flags_of(command)
    for entry in json.loads(CliRunner().invoke(cli, ["models", "--json"]).stdout):
        yield f"firth models: {entry['name']} is for {entry['job']}"
        yield from flags_of("train", entry["name"])
    for verb, model, *_ in (line.split() * 2 for line in RUNS.strip().splitlines()):
        if verb in ("predict", "evaluate", "explain") and model != "skipgram":
            yield from flags_of(verb, model)


def keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict) and path.rpartition(".")[2] not in DATA_KEYS:
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(item, f"{path}.{key}")


def json_keys():
    for line in RUNS.strip().splitlines():
        result = CliRunner().invoke(cli, [*line.split(), "--json"], catch_exceptions=False)
        assert result.exit_code == 0, (line, result.stderr)
        for value in map(json.loads, result.stdout.splitlines()):
            yield from (f"firth {line} --json gives {key}" for key in keys(value))


def routes():
    for model in MODELS:
        with threaded(firth.load(model)) as client:
            schema, text = client.get("/openapi.json").json(), "the cat went. Where is the cat?"
            text = {"verification": [text, text], "memory-based-columns": "a,a,a"}.get(model, text)
            for path, methods in schema["paths"].items():
                yield from (f"{model}: {method.upper()} {path}" for method in methods)
                if "post" not in methods:
                    continue
                name = f"{model}: POST {path}"
                body = methods["post"]["requestBody"]["content"]["application/json"]["schema"]
                body = schema["components"]["schemas"][body["$ref"].rpartition("/")[2]]
                yield from (f"{name} requires {key}" for key in body["required"])
                for key, field in body["properties"].items():
                    yield f"{name} takes {key}, by default {field.get('default') or None}"
                reply = client.post(path, json={"texts": ["cat" if path == "/similar" else text]})
                assert reply.is_success, (name, reply.text)
                yield from (f"{name} gives {key}" for key in keys(reply.json()))


def surface():
    with tempfile.TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings():
        warnings.simplefilter("ignore", firth.FirthWarning)
        shutil.copytree(TESTS.parent / "examples", ".", dirs_exist_ok=True)
        for model in MODELS:
            shutil.copy(SAVED[model], model)
        return {*library(), *flags(), *json_keys(), *routes()}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
