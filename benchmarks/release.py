"""Start-up and prediction beside an earlier commit: `python benchmarks/release.py COMMIT`."""

import statistics
import subprocess
import sys

from harness import HERE, WORK, header, read_split, row, run, split_path

ROUNDS, ROWS = 5, 100_000

archive = subprocess.check_output(["git", "archive", sys.argv[1], "src"], cwd=HERE.parent)
subprocess.run(["tar", "-x", "-C", WORK], input=archive, check=True)
sources = WORK / "src", HERE.parent / "src"


def timed(source, *arguments):
    (WORK / "out.csv").unlink(missing_ok=True)
    command = "env", f"PYTHONPATH={source}", sys.executable, "-m", "firth", *arguments
    return run(*command, one_core=True).seconds


model, one, many = WORK / "m.firth", WORK / "one.txt", WORK / "many.txt"
timed(sources[0], "train", "linear", split_path("banking77", "train"), "-o", model)  # both open it
texts = read_split("banking77", "test")[0]
one.write_text(texts[0])
many.write_text("\n".join((texts * (ROWS // len(texts) + 1))[:ROWS]))
cases = {
    "`--help`": ["--help"],
    "`predict`, one line": ["predict", model, one],
    f"{ROWS:,} lines to a pipe": ["predict", model, many],
    "The same, `--json`": ["predict", model, many, "--json"],
    "The same, to CSV": ["predict", model, many, "-o", WORK / "out.csv"],
}
header("Command", f"{sys.argv[1]}, s", "Now, s", "Ratio")
for name, arguments in cases.items():
    rounds = [[timed(source, *arguments) for source in sources] for _ in range(ROUNDS + 1)]
    before, now = map(statistics.median, zip(*rounds[1:], strict=True))  # the first compiles
    row(name, f"{before:.2f}", f"{now:.2f}", f"{now / before:.2f}")
