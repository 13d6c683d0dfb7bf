"""`transformer` beside a plain fine-tuning loop on the same base, each on one core."""

import sys

from harness import HERE, chosen, header, row, run, split_path

SETS = "yelp", "trec", "banking77", "sst2", "germeval2018"


def trained(name, train, test, *base):
    done = run(sys.executable, HERE / "fine_tuners.py", name, train, test, *base, one_core=True)
    return done.json() | {"peak": done.peak_mb}


if __name__ == "__main__":
    files = {name: (split_path(name, "train"), split_path(name, "test")) for name in chosen(SETS)}
    header("Set", "Base", "Accuracy", "Calibration error", "CPU seconds", "Peak MB")
    ours = {}
    for name, splits in files.items():
        own = ours[name] = trained("firth", *splits)
        scores = f"{own['accuracy']:.1%}", f"{own['calibration_error']:.3f}"
        row(name, own["base"], *scores, round(own["seconds"]), round(own["peak"]))
    header("Set", "Plain loop's accuracy", "CPU seconds", "Peak MB", "firth's speed")
    for name, splits in files.items():
        peer = trained("plain", *splits, ours[name]["base"])
        ratio = f"{peer['seconds'] / ours[name]['seconds']:.1f}x"
        row(name, f"{peer['accuracy']:.1%}", round(peer["seconds"]), round(peer["peak"]), ratio)
