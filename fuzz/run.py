"""Fuzz one parser with atheris: python fuzz/run.py TARGET [-max_total_time=60] [libFuzzer's flags]

Kernels are compiled with bounds checks, in a cache of their own. An input that fails is saved as
crash-* in the working folder; give its path after TARGET to run it again.
"""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import atheris
import platformdirs

os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = platformdirs.user_cache_dir("firth-fuzz")

# Numba cannot compile a function that has been instrumented.
with atheris.instrument_imports(include=["firth"], exclude=["firth.kernels"]):
    from targets import TARGETS, attempt

    for entry in import_module("firth.catalog").MODELS.values():
        if not entry.extra:
            entry.load()
    import_module("firth.vectors.read")
    import_module("firth.classify.imported")

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    raise SystemExit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
target, flags = sys.argv[1], sys.argv[2:]
with tempfile.TemporaryDirectory(prefix="firth-fuzz-") as folder:
    seeds, file = Path(folder, "seeds"), Path(folder, "file")
    seeds.mkdir()
    for number, seed in enumerate(TARGETS[target][2]):
        (seeds / str(number)).write_bytes(seed)
        attempt(target, seed, file)  # compile now, or it would count as a hang
    inputs = [] if any(not flag.startswith("-") for flag in flags) else [str(seeds)]
    arguments = [sys.argv[0], "-timeout=30", "-max_total_time=60", *flags, *inputs]
    atheris.Setup(arguments, lambda data: attempt(target, data, file))
    atheris.Fuzz()
