"""What is fuzzed. Each target reads some bytes as a file, and uses what it gets.

Anything but success or a `FirthError` is a fault. `tests/test_fuzz.py` runs them on their seeds.
"""

import contextlib
import json
import struct
import warnings
import zlib
from pathlib import Path

import numpy as np

import firth
from firth import catalog
from firth.data.examples import Layout, read_examples
from firth.data.readers.texts import Dataset, read_inputs, running_text

ROOT = Path(__file__).resolve().parent.parent
MODELS = sorted((ROOT / "tests" / "fixtures").glob("format-*/*.firth"))
TEXTS = ["the cat and a plum", "", "saw ξ 猫"]
PAIRS, STORIES = [(TEXTS[0], TEXTS[2])], [(TEXTS, "Where is Ann?"), ([], "")]
INPUTS = {"language-model": TEXTS, "tagger": TEXTS, "attribution": TEXTS, "cove": TEXTS}
INPUTS |= {"verification": PAIRS, "siamese": PAIRS, "reader": PAIRS}
INPUTS |= dict.fromkeys(["memory-network", "query-reduction", "recurrent-reader"], STORIES)
ODD_VALUES = [None, True, -1, 0, 1, 2, 7, 99, 2**31, 2**70, 0.5, float("nan"), "", "x", [], {}, [0]]


def use(path):
    loaded = firth.load(path)
    facts = loaded.describe()
    if loaded.kind in INPUTS:
        loaded.predict(INPUTS[loaded.kind])
    elif hasattr(loaded, "predict"):
        inputs = getattr(loaded, "_inputs", None)
        width = facts.get("symbolic_columns") or (inputs and not inputs.plain and len(inputs.names))
        firth.predict(loaded, [["a"] * min(width, 99)] if width else TEXTS)
    elif hasattr(loaded, "search"):
        loaded.search(TEXTS)
    elif hasattr(loaded, "encode"):
        loaded.encode(TEXTS)
    with contextlib.suppress(firth.FirthError):  # which not every model has
        vectors = catalog.vectors_of(loaded, path)
        vectors.neighbours(vectors.keys[:1])


def read(path):
    with contextlib.suppress(firth.FirthError):
        read_examples([path], Layout(symbolic=None), labels=None)
    with contextlib.suppress(firth.FirthError):
        list(read_inputs(Dataset([path])))
    list(running_text(Dataset([path])))


def forged(data):
    """A sound model with some values changed and its checksums made good, to get past them."""
    whole = MODELS[data[0] % len(MODELS) if data else 0].read_bytes()
    start = 8 + int.from_bytes(whole[:8], "little")
    header, body = json.loads(whole[8:start]), bytearray(whole[start:])
    manifest = json.loads(header["__metadata__"]["firth"])
    places = list(_places(manifest["root"]))
    arrays = [holder for holder, key in places if key == "$array"]
    spans = [header[array["$array"]]["data_offsets"] for array in arrays]
    changes = [struct.unpack_from("<HHB", data, at) for at in range(1, min(len(data), 30) - 4, 5)]
    for which, where, value in changes:
        begin, end = spans[which // 2 % len(spans)]
        if which % 2 and end > begin:
            body[begin + where % (end - begin)] = value
    for array, (begin, end) in zip(arrays, spans, strict=True):
        array["crc32"] = zlib.crc32(body[begin:end])
    for which, _, value in changes:
        holder, key = places[which // 2 % len(places)]
        if not which % 2:
            holder[key] = ODD_VALUES[value % len(ODD_VALUES)]
    manifest["crc32"] = zlib.crc32(json.dumps(manifest["root"]).encode())
    header["__metadata__"]["firth"] = json.dumps(manifest)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + body


def _places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])


def fasttext_file(model, loss, quantized):
    """A tiny file in fastText's layout: two words, and two labels if it is a classifier."""
    rng, labels = np.random.default_rng(0), [b"__label__a", b"__label__b"] * (model == 3)
    names = [b"</s>", b"cat", *labels]
    data = struct.pack("<14id", 793712314, 12, 2, 5, 5, 1, 5, 2, loss, model, 4, 2, 3, 100, 1e-4)
    data += struct.pack("<iiiqq", len(names), 2, len(labels), 9, 2 if quantized else -1)
    data += b"".join(name + struct.pack("<xqb", 3, name in labels) for name in names)
    if quantized:
        data += struct.pack(
            "<4i??qqi4B4i", 1, 0, 3, 1, True, False, 4, 2, 4, 0, 1, 2, 3, 2, 1, 2, 2
        )
        data += rng.random(512, np.float32).tobytes()
    else:
        data += struct.pack("<?qq", False, 6, 2) + rng.random(12, np.float32).tobytes()
    return data + struct.pack("<?qq", False, 2, 2) + rng.random(4, np.float32).tobytes()


def _examples(*patterns):
    return [path.read_bytes() for p in patterns for path in sorted((ROOT / "examples").glob(p))]


# Each target's way to make a file of the bytes, its way to read that, and its seeds.
TARGETS = {
    "vectors": (bytes, use, _examples("vectors.*")),
    "fasttext": (
        bytes,
        use,
        [fasttext_file(*x) for x in [(2, 2, 0), (3, 1, 0), (3, 3, 1), (3, 4, 0)]],
    ),
    "model": (bytes, use, [path.read_bytes() for path in MODELS if path.stat().st_size < 20_000]),
    "forged": (forged, use, [bytes([i]) for i in range(len(MODELS))]),
    "tables": (
        bytes,
        read,
        [seed[:400].rpartition(b"\n")[0] for seed in _examples("tickets.[cjtf]*")],
    ),
}


def attempt(target, data, path):
    """Whether the file was accepted."""
    make, reader, _ = TARGETS[target]
    path.unlink(missing_ok=True)  # the last one may still be mapped
    path.write_bytes(make(data))
    with warnings.catch_warnings(action="ignore"):
        try:
            reader(path)
        except firth.FirthError:
            return False
    return True
