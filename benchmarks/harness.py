"""What the benchmarks share: where the data is, and how a program is timed."""

import csv
import gzip
import json
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("FIRTH_DATA", HERE.parent.parent / "shared" / "data"))
DEVICE = os.environ.get("FIRTH_DEVICE", "cpu")  # for the neural models
_FOLDER = tempfile.TemporaryDirectory(prefix="firth-benchmark-")
WORK = Path(_FOLDER.name)


@dataclass
class Run:
    seconds: float
    peak_mb: float  # resident, with mapped files
    own_mb: float  # resident, without them
    output: str
    errors: str
    cpu: float  # seconds, on all cores

    def json(self):
        return json.loads(self.output.splitlines()[-1])


def run(*command, stdin="", one_core=False):
    """Time a fresh process from start to exit."""
    environment = dict(os.environ)
    if one_core:
        environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = ("taskset", "-c", str(min(os.sched_getaffinity(0))), *command)
    before = sum(os.times()[2:4])
    started, peaks, ended = time.perf_counter(), {"VmHWM": 0, "RssAnon": 0}, threading.Event()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(list(map(str, command)), text=True, env=environment, **pipes)

    def watch():
        while not ended.wait(0.05):
            try:
                status = Path(f"/proc/{process.pid}/status").read_text()
            except OSError:
                return
            for name, _, value in (line.partition(":") for line in status.splitlines()):
                if name in peaks:
                    peaks[name] = max(peaks[name], int(value.split()[0]) * 1024 / 1e6)

    threading.Thread(target=watch).start()
    output, errors = process.communicate(stdin)
    seconds = time.perf_counter() - started
    ended.set()
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{errors}")
    return Run(
        seconds, peaks["VmHWM"], peaks["RssAnon"], output, errors, sum(os.times()[2:4]) - before
    )


def firth(*arguments, **options):
    return run(sys.executable, "-m", "firth", *arguments, **options)


def program(name, *arguments, **options):
    """Run one function of `programs.py`."""
    return run(
        sys.executable, HERE / "programs.py", name, json.dumps(arguments, default=str), **options
    )


def corpus():
    """wikinews16m, unpacked, since the peers cannot read xz."""
    path = WORK / "wikinews16m.txt"
    if not path.exists():
        with lzma.open(DATA / "corpus" / "wikinews16m.txt.xz") as packed, path.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    return path


def split_path(name, split):
    return next((DATA / "classify" / name).glob(f"{split}.tsv*"))


def read_split(name, split):
    return read_table(split_path(name, split))


def read_table(path):
    csv.field_size_limit(1 << 30)
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]
    return [row[0] for row in rows], [row[-1] for row in rows]


def chosen(names):
    """The cases named on the command line, or all of them."""
    if unknown := set(sys.argv[1:]) - set(names):
        raise SystemExit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(names)}.")
    return sys.argv[1:] or list(names)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
