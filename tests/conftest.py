import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from toys import labelled

import firth
from firth.cli.main import cli

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets and awkward files, which is kept beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "inputs").is_dir():
        pytest.skip("needs the data in ../shared")
    return folder


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the command in a fresh folder, expecting an exit status."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(cli, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return invoke


@pytest.fixture
def ask(run):
    """Run a command with --json, and parse each line."""
    return lambda *arguments, **rest: list(
        map(json.loads, run(*arguments, "--json", **rest).stdout.splitlines())
    )


@pytest.fixture(scope="session")
def classifier():
    return firth.LinearClassifier().fit(*labelled())


@pytest.fixture(scope="session")
def minilm():
    try:
        return firth.Pretrained("sentence-transformers/all-MiniLM-L6-v2")
    except firth.FirthError as error:
        if "Cannot get" not in str(error):
            raise
        pytest.skip("needs all-MiniLM-L6-v2 from the Hugging Face hub")


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def open_page(browser):
    """Open a file or a URL, and fail if it throws, opens a dialog or asks for anything else."""
    page, faults = browser.new_page(viewport={"width": 1100, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))

    def visit(path):
        address = path if str(path).startswith("http") else Path(path).resolve().as_uri()
        page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
        page.goto(address)
        return page

    yield visit
    page.close()
    assert not faults
