"""`classifier` and `linear` with no options, scored on each set's test file."""

import statistics

from harness import DATA, WORK, chosen, firth, header, row, split_path

# For each set, the best of fastText, three scikit-learn recipes and NBSVM.
BEST_PEER = {
    "20newsgroups": 86.6, "ag_news": 89.8, "banking77": 91.4, "germeval2018": 74.6, "mr": 79.6,
    "sst2": 83.4, "subj": 92.7, "trec": 90.2, "waimai_zh": 90.1, "yelp": 78.7,
}  # fmt: skip


def scored(model, train, test, *options):
    trained = firth("train", model, train, "-o", WORK / "model", "--json", *options).json()
    return trained | firth("evaluate", WORK / "model", test, "--json").json()


def on_set(model, name):
    return scored(model, split_path(name, "train"), split_path(name, "test"))


def main():
    names = chosen([*BEST_PEER, "reuters", "timbl"])
    header("Set", "Best peer", "`linear`", "`classifier`", "Calibration error", "MB", "Seconds")
    accuracies = []
    for name in filter(BEST_PEER.get, names):
        linear, best = on_set("linear", name), on_set("classifier", name)
        accuracies.append([BEST_PEER[name], 100 * linear["accuracy"], 100 * best["accuracy"]])
        seconds = f"{best['seconds']:.0f}" + " (cut short)" * bool(best["search"]["cut_short"])
        figures = f"{best['calibration_error']:.3f}", f"{best['bytes'] / 1e6:.1f}", seconds
        row(name, *(f"{x:.1f}" for x in accuracies[-1]), *figures)
    if accuracies:
        row(
            "Mean",
            *(f"{statistics.mean(x):.2f}" for x in zip(*accuracies, strict=True)),
            "",
            "",
            "",
        )
    if "reuters" in names:
        found = on_set("classifier", "reuters")
        print("\nReuters: micro-F1 {micro_f1:.1%}, macro-F1 {macro_f1:.1%}".format_map(found))
    if "timbl" in names:
        for folder, train, test, *options in [
            ("dimin", "dimin.train", "dimin.test"),
            ("ppattach", "training", "test", "--features", "2-5"),
        ]:
            path = DATA / "tagging" / folder
            found = scored("memory-based", path / train, path / test, *options)
            right = round(found["accuracy"] * found["rows"])
            print(f"memory-based, {folder}: {right} of {found['rows']} ({found['accuracy']:.2%})")


if __name__ == "__main__":
    main()
