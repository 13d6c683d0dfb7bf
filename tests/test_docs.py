"""The manual: its examples run as written, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from servers import process

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples_in(page):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.S)
    return [(language, code) for language, code in blocks if "examples/" in code]


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=lambda page: page.stem)
def test_the_examples_work_as_written(page, run, request):
    shutil.copytree(ROOT / "examples", "examples")
    with ExitStack() as servers:
        for language, code in examples_in(page):
            if "MiniLM" in code or "dslim/" in code:  # so it skips where there is no hub
                request.getfixturevalue("minilm")
            if language == "python":
                exec(code, {})
                continue
            for line in re.findall(r"^(?:firth (?!demo)|curl ).*", code, re.M):
                match shlex.split(line, comments=True):
                    case ["firth", "serve", path, *_]:
                        _, client = servers.enter_context(process(path))
                    case ["curl", url, "-d", body]:
                        assert client.post(url.rpartition("/")[2], content=body).is_success, line
                    case ["firth", *arguments] if "--cluster" in arguments:  # Ray is process-wide
                        assert subprocess.check_output([sys.executable, "-m", "firth", *arguments])
                    case [_, *arguments]:
                        assert run(*arguments).stdout, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor
