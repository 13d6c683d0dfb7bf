"""The transformer tagger beside the CRF, on WNUT-17's rare entities."""

import json

from harness import DATA, WORK, firth, header, row

TRAIN, TEST = (DATA / "tagging/wnut17" / f"{part}.conll.gz" for part in ("train", "test"))

if __name__ == "__main__":
    header("Method", "Span F1", "Training, s", "Peak MB")
    for method in ("crf", "transformer"):
        done = firth("train", "tagger", TRAIN, "--method", method, "-o", WORK / "m", one_core=True)
        figures = json.loads(firth("evaluate", WORK / "m", TEST, "--json").output)
        row(method, f"{figures['f1']:.1%}", round(done.seconds), round(done.peak_mb))
