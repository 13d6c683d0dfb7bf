"""Training and prediction on one core, from raw text, beside scikit-learn and fastText."""

from harness import WORK, chosen, firth, header, program, row, split_path

SETS = ("trec", "sst2", "banking77", "ag_news", "waimai_zh")


def main():
    header(
        "Set", "Model", "Accuracy", "Training, s", "Texts a second", "MB", "Training", "Prediction"
    )
    for name in chosen(SETS):
        runs = {
            "scikit-learn": ("sklearn_classifier", name),
            "fastText": ("fasttext_classifier", name),
            "`linear`": ("firth_classifier", name, "LinearClassifier"),
            "`classifier`": ("firth_classifier", name, "AutoClassifier"),
            "`fasttext`": ("firth_classifier", name, "FastTextClassifier"),
        }
        results = {
            label: program(*arguments, one_core=True).json() for label, arguments in runs.items()
        }
        sklearn, fasttext = results["scikit-learn"], results["fastText"]
        for label, result in results.items():
            peer = {"`linear`": "scikit-learn", "`fasttext`": "fastText"}.get(label)
            training = f"{results[peer]['seconds'] / result['seconds']:.1f}x {peer}" if peer else ""
            against = [result["rate"] / other["rate"] for other in (sklearn, fasttext)]
            prediction = "{:.1f}x scikit-learn, {:.1f}x fastText".format(
                *against
            ) * label.startswith("`")
            figures = (
                f"{100 * result['accuracy']:.1f}",
                f"{result['seconds']:.2f}",
                f"{result['rate']:,.0f}",
            )
            row(name, label, *figures, f"{result['mb']:.1f}", training, prediction)

    model = WORK / "banking77.firth"
    firth("train", "classifier", split_path("banking77", "train"), "-o", model)
    header("Fresh process", "Seconds, median of 5")
    for label, arguments in {
        "`firth predict`, one line": ("predict", model),
        "`firth --help`": ("--help",),
    }.items():
        times = sorted(
            firth(*arguments, stdin="my card has not arrived\n").seconds for _ in range(5)
        )
        row(label, f"{times[2]:.2f}")


if __name__ == "__main__":
    main()
