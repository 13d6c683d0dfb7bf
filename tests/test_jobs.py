"""A job is written once, and every front end offers it."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest
from servers import threaded

import firth
from firth import catalog

SOURCE = Path(firth.__file__).parent


@pytest.fixture
def ruler(run, monkeypatch):
    entry = catalog.Entry("toy_job:Ruler", catalog.JobEntry("measuring", "toy_job:JOB"))
    monkeypatch.setitem(catalog.MODELS, "ruler", entry)
    Path("t.csv").write_text("id,text\n7,a bb\n8,ccc dddddd\n")
    assert run("train", "ruler", "t.csv", "-o", "m", "--margin", 0.5).stdout.startswith("Saved m")
    return firth.load("m")


def test_a_new_job_gets_the_command(ruler, run, ask):
    assert (ruler.usual, ruler.margin) == (3, 0.5)
    assert re.search("ruler +measuring", run("models").stdout)
    assert "How many times as long." in run("predict", "m", "--help").stdout
    assert run("predict", "m", "t.csv").stdout == "0\t2\n1\t2\n"
    assert ask("predict", "m", "t.csv", "--times", 2)[1] == (
        {"id": "8", "long_words": 0, "words": 2, "text": "ccc dddddd"}
    )
    run("predict", "m", "t.csv", "-o", "out.csv")
    assert Path("out.csv").read_text().splitlines()[::2] == [
        "id,text,long_words,words",
        "8,ccc dddddd,1,2",
    ]
    assert ask("evaluate", "m", "t.csv") == [{"error": 1.5}]
    assert run("evaluate", "m", "t.csv").stdout == "error  1.5\n"
    assert "--times must be" in run("predict", "m", "--times", 0, status=2).stderr


def test_a_new_job_gets_python_routes_and_a_page(ruler, open_page):
    assert [result.long_words for result in firth.predict(ruler, "t.csv")] == [0, 1]
    with threaded(ruler) as client:
        reply = client.post("/predict", json={"texts": ["a longish one"], "times": 2}).json()
        assert reply == {"predictions": [{"long_words": 1, "words": 3, "text": "a longish one"}]}
        for odd in ({"times": 0}, {"times": "2"}, {"output": "written.csv"}):
            assert client.post("/predict", json={"texts": ["a"]} | odd).status_code == 422
        assert client.head("/health").status_code == 200
        page = open_page(str(client.base_url))
        page.fill("#text", "some lengthy words")
        page.click("button")
        assert page.inner_text("#answer") == "3"


@pytest.mark.parametrize(
    "job", dict.fromkeys(entry.job for entry in catalog.kinds().values()), ids=lambda j: j.name
)
def test_a_request_cannot_name_a_file(job):
    from firth.core.options import options_of

    for verb in job.load().routes.values():
        served = [option for option in options_of(verb).values() if option.served]
        assert {kind for o in served for kind in o.kinds} <= {
            str,
            int,
            float,
            bool,
            tuple,
            type(None),
        }
        assert not {"output", "report"} & {option.name for option in served}


def strings_in(path):
    """Every literal but docstrings and what declares an option."""

    def walk(node):
        declares = isinstance(node, ast.Call) and ast.unparse(node.func).endswith("option")
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif not declares and not (isinstance(node, ast.Expr) and type(node.value) is ast.Constant):
            for child in ast.iter_child_nodes(node):
                yield from walk(child)

    return walk(ast.parse(path.read_text()))


def test_the_front_ends_name_no_job_and_no_model():
    names = {*catalog.MODELS, *(entry.job.name for entry in catalog.MODELS.values())} - {"encoder"}
    for path in [*SOURCE.glob("cli/*.py"), *SOURCE.glob("serve/*.py")]:
        own = {"index"} if path.stem == "embeddings" else set()  # a key of OpenAI's reply
        assert not names & set(strings_in(path)) - own, path
    page = "".join(path.read_text() for path in SOURCE.glob("report/templates/serve.*"))
    assert [name for name in names if re.search(rf"\b{name}\b", page)] == []


def test_the_library_spells_no_flag_itself():
    """`flag` spells it for the caller. A whole command, in backquotes, is the same for both."""
    front_ends = (SOURCE / "cli", SOURCE / "serve", SOURCE / "demo.py", SOURCE / "core/errors.py")
    spelled = [
        (path.relative_to(SOURCE).as_posix(), string)
        for path in SOURCE.rglob("*.py")
        if not any(map(path.is_relative_to, front_ends))
        for string in strings_in(path)
        if re.search(r"(?<![\w-])--[a-z]", re.sub(r"`[^`]*`", "", string))
    ]
    assert spelled == []


def test_no_modules_import_each_other_even_for_types():
    graph = grimp.build_graph("firth", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()  # which raises an error that names any circle
