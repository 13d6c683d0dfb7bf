"""`language-model`: memory across 46 characters, and perplexity on the Penn Treebank."""

from harness import DATA, DEVICE, WORK, chosen, firth, header, row

from firth import LanguageModel


def memory():
    lines = [f"{ends}{'a' * 46}{ends}" for ends in ("xyz", "pqr")]
    header("Cell", "Seed", "From `xyz`", "From `pqr`")
    for cell in ("lstm", "gru", "simple"):
        for seed in range(3):
            model = LanguageModel(units="characters", cell=cell, seed=seed, device=DEVICE)
            said = model.fit(lines).predict(["xyz", "pqr"], temperature=0, length=100)
            runs = [len(text) - len(text.lstrip("a")) for text in said]
            row(
                cell,
                seed,
                *(f"{n} `a`, then {t[n:][:8]!r}" for n, t in zip(runs, said, strict=True)),
            )


def ptb():
    train, valid, test = (DATA / f"corpus/ptb/ptb.{s}.txt.gz" for s in ("train", "valid", "test"))
    shared = "--json", "--device", DEVICE
    run = firth("train", "language-model", train, "-o", WORK / "model", *shared)
    scores = [firth("evaluate", WORK / "model", path, *shared).json() for path in (valid, test)]
    header("Validation perplexity", "Test perplexity", "Bits per character", "Minutes")
    perplexities = [f"{figures['perplexity']:.1f}" for figures in scores]
    row(*perplexities, f"{scores[1]['bits_per_character']:.3f}", f"{run.seconds / 60:.1f}")


if __name__ == "__main__":
    for case in chosen(["memory", "ptb"]):
        globals()[case]()
