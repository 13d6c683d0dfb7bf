"""A fine-tuned MiniLM with only the `onnx` extra installed, beside sentence-transformers."""

import sys

from harness import HERE, WORK, firth, header, row, run, split_path

BASE = "sentence-transformers/all-MiniLM-L6-v2"
TRAIN, TEST = (split_path("banking77", part) for part in ("train", "test"))
TIMED = """import sys, time
sys.path.insert(0, {here!r})
from harness import read_split
texts, labels = read_split("banking77", "test")
{setup}
work(texts[:50])
started = time.perf_counter()
work(texts)
print(len(texts) / (time.perf_counter() - started))"""


def texts_a_second(python, setup):
    return run(python, "-c", TIMED.format(here=str(HERE), setup=setup), one_core=True).json()


if __name__ == "__main__":
    run(sys.executable, "-m", "venv", WORK / "env")
    bare, model = WORK / "env/bin/python", WORK / "model.firth"
    pins = HERE.parent / "constraints.txt"
    run(bare, "-m", "pip", "install", "-c", pins, f"{HERE.parent}[onnx]")
    # The same floats, rounded afterwards, so that only the rounding differs.
    firth("train", "transformer", TRAIN, "--base", BASE, "--no-quantize", "-o", WORK / "floats")
    rounding = f"""import firth
from dataclasses import replace
model = firth.load({str(WORK / "floats")!r})
first, *rest = model._scorer.parts
rounded = replace(first, transformer=first.transformer.quantized())
model._scorer = replace(model._scorer, scorers=[rounded, *rest])
model.save({str(model)!r})"""
    run(sys.executable, "-c", rounding)
    floats, rounded = (
        run(bare, "-m", "firth", "evaluate", path, TEST, "--json").json()["accuracy"]
        for path in (WORK / "floats", model)
    )
    ours = texts_a_second(bare, f"import firth; work = firth.load({str(model)!r}).predict")
    peer = f"import sentence_transformers as s; work = s.SentenceTransformer({BASE!r}).encode"
    theirs = texts_a_second(sys.executable, peer)
    predict = bare, "-m", "firth", "predict", model
    cold = sorted(run(*predict, stdin="my card", one_core=True).seconds for _ in range(5))[2]
    header("Floats", "8 bits", "MB", "Texts a second", "sentence-transformers", "First answer")
    speeds = f"{ours:.0f} ({ours / theirs:.1f}x)", f"{theirs:.0f}"
    size = f"{model.stat().st_size / 1e6:.1f}"
    row(f"{floats:.1%}", f"{rounded:.1%}", size, *speeds, f"{cold:.2f} s")
