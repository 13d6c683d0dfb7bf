"""Attribution and verification with the default options, on one core."""

import re
import tarfile
import time
import warnings

import numpy as np
from harness import DATA, WORK, chosen, header, row
from harness import firth as command
from threadpoolctl import threadpool_limits

import firth
from firth.authorship.common.segments import Words
from firth.data.dataset import Dataset
from firth.data.readers.authors import read_authored
from firth.data.readers.problems import read_problems


def unpacked(*names):
    for name in names:
        with tarfile.open(next((DATA / "authorship").glob(f"{name}.tar.*"))) as archive:
            archive.extractall(WORK, filter="data")
    return WORK


def pan12_training(problem):
    return read_authored(Dataset([unpacked("pan12_A-F", "pan12_I-J") / "pan12" / "train"]), problem)


def attribution(*known):
    return firth.Attribution(threads=1).fit(*known)


def c50():
    folder = unpacked("C50")
    (texts, authors), (tests, truth) = (
        zip(*((d.text, d.author) for d in read_authored(Dataset([folder / part]))), strict=True)
        for part in ("C50train", "C50test")
    )
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    characters = TfidfVectorizer(analyzer="char", ngram_range=(2, 4), sublinear_tf=True)
    peer = make_pipeline(make_union(characters, TfidfVectorizer(sublinear_tf=True)), LinearSVC())
    attribution(texts[::25], authors[::25])  # loads the kernels
    seconds = {}
    for name, model in {"scikit-learn": peer, "firth": firth.Attribution(threads=1)}.items():
        started = time.perf_counter()
        model.fit(texts, authors)
        seconds[name] = time.perf_counter() - started
        row(f"C50, {name}", f"{model.score(tests, truth):.1%}", f"trained in {seconds[name]:.1f} s")
    error = model.evaluate(tests, truth)["calibration_error"]
    row(
        "C50, firth's speed",
        f"{seconds['scikit-learn'] / seconds['firth']:.1f}x",
        f"calibration error {error:.3f}",
    )


def federalist():
    folder = unpacked("federalist") / "federalist"
    model = attribution([folder / author for author in ("hamilton", "jay", "madison")])
    madison = model.predict_proba(folder / "disputed")[:, -1]
    given = (model.predict(folder / "disputed") == "madison").sum()
    row(
        "Federalist disputed, to Madison",
        f"{given} of 12",
        f"probabilities {madison.min():.2f} to {madison.max():.2f}",
    )


def british():
    """Opening lines can name the author, so the first 200 words of each book are dropped."""
    books = read_authored(Dataset([unpacked("british_fiction") / "british_fiction" / "corpus"]))
    texts = [re.split(r"\s+", book.text, maxsplit=200)[-1] for book in books]
    authors, whole, parts = [book.author for book in books], [], []
    for i, author in enumerate(authors):
        if authors.count(author) > 1:
            model = attribution(texts[:i] + texts[i + 1 :], authors[:i] + authors[i + 1 :])
            segments = [segment.text for segment in Words(texts[i]).cut(500)]
            whole.append(model.predict([texts[i]])[0] == author)
            parts.append(model.predict(segments) == author)
    row("British fiction, one book left out", f"{sum(whole)} of {len(whole)}", "")
    by_book = np.mean([part.mean() for part in parts])
    row(
        "Its 500-word segments",
        f"{by_book:.1%}",
        f"mean over books; {np.concatenate(parts).mean():.1%} over all segments",
    )


def pan12():
    right = {}
    for closed, opened in ("AB", "CD", "IJ"):
        model = attribution(pan12_training(closed))
        for problem in (closed, opened):
            tests = read_authored(
                Dataset([WORK / "pan12" / "test"]), problem, tested=list(model.classes_)
            )
            accuracy = model.evaluate(tests, open=problem == opened)["accuracy"]
            right[problem] = round(accuracy * len(tests)), len(tests)
    for name, problems in {"closed": "ACI", "open": "BDJ"}.items():
        total = "{} of {}".format(*np.sum([right[p] for p in problems], axis=0))
        row(f"PAN12 {name}", total, ", ".join("{} {} of {}".format(p, *right[p]) for p in problems))


def outsiders():
    """How often the default verdict names an author, with some authors left out of the known."""
    from firth.authorship.attribution.job import PredictAuthor

    def c50_parts():
        folder = unpacked("C50")
        train, test = (read_authored(Dataset([folder / p])) for p in ("C50train", "C50test"))
        return [(d.text, d.author) for d in train[::2]], [(d.text, d.author) for d in test[::5]]

    def british_parts():
        folder = unpacked("british_fiction") / "british_fiction" / "corpus"
        books, train, test = read_authored(Dataset([folder])), [], []
        for author in sorted({book.author for book in books}):
            *rest, last = (Words(book.text) for book in books if book.author == author)
            if len(rest) > 1:
                train += [(book.between(200, 40_200).text, author) for book in rest]
            test += [(part.text, author) for part in last.cut(2000, 30)]
        return train, test

    def pan12_parts():
        train = pan12_training("I")
        tested = list({d.author for d in train})
        test = read_authored(Dataset([WORK / "pan12" / "test"]), "I", tested=tested)
        parts = [(part.text, d.author) for d in test for part in Words(d.text).cut(5000, 8)]
        return [(Words(d.text).between(0, 30_000).text, d.author) for d in train], parts

    # Each turn, another group of so many authors is known.
    for name, parts, size in [
        ("C50", c50_parts, 10),
        ("C50 with two known authors", c50_parts, 2),
        ("British fiction, 2,000 words", british_parts, 3),
        ("PAN12 novels, 5,000 words", pan12_parts, 7),
    ]:
        (train, test), named = parts(), {True: [], False: []}
        authors = sorted({author for _, author in train})
        groups = len(authors) // size
        for turn in range(min(groups, 6)):
            known = set(authors[turn::groups])
            model = attribution(*zip(*(pair for pair in train if pair[1] in known), strict=True))
            verb = PredictAuthor()
            answers = verb.answer(model, verb.accept(model, [text for text, _ in test]))
            for answer, (_, author) in zip(answers, test, strict=True):
                named[author in known].append([answer.firm, answer.firm and answer.label == author])
        (inside, right), (outside, _) = (np.mean(named[side], axis=0) for side in (True, False))
        detail = (
            f"{inside:.0%} of the known authors' texts named, {right / inside:.0%} of them rightly"
        )
        row(f"Outsiders named, {name}", f"{outside:.0%}", detail)


def thousand():
    """Each author is a stretch of one book, so accuracy here says little."""
    folder = unpacked("british_fiction") / "british_fiction" / "corpus"
    words = [word for book in read_authored(Dataset([folder])) for word in book.text.split()]
    starts = [5000 * author + 1000 * i for author in range(1000) for i in range(3)]
    lines = (f"{' '.join(words[at : at + 500])}\ta{at // 5000}\n" for at in starts)
    (WORK / "many.tsv").write_text("text\tauthor\n" + "".join(lines).replace('"', "'"))
    done = command(
        "train", "attribution", WORK / "many.tsv", "-o", WORK / "m", "--json", one_core=True
    )
    held, size = done.json()["held_out"]["accuracy"], done.json()["bytes"] / 1e6
    row(
        "1,000 authors",
        f"{done.seconds:.0f} s, {done.peak_mb:,.0f} MB",
        f"{held:.1%} held out; {size:.0f} MB",
    )


def pan14():
    def texts(problem):
        return {"".join(d.text.split()) for d in (*problem.known, problem.questioned)}

    others = "AUC {auc:.3f}, c@1 {c_at_1:.3f}, F0.5u {f05u:.3f}, F1 {f1:.3f}, Brier {brier:.3f}"
    for genre in ("essays", "novels"):
        folder = unpacked(f"pan14_en_{genre}") / f"pan14_en_{genre}"
        train, test = (read_problems(Dataset([folder / p]), truth=True) for p in ("train", "test"))
        tested = set().union(*map(texts, test))
        clean = [problem for problem in train if not texts(problem) & tested]
        for name, problems in {
            f"PAN14 {genre}, AUC x c@1": train,
            f"Trained on the {len(clean)} problems that share no document with a test": clean,
        }.items():
            found = firth.Verification(threads=1).fit(problems).evaluate(test)
            row(name, f"{found['auc_c_at_1']:.3f}", others.format(**found))


if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    every = c50, federalist, british, pan12, outsiders, pan14, thousand
    cases = {case.__name__: case for case in every}
    header("Test", "Result", "Detail")
    with threadpool_limits(1):
        for name in chosen(cases):
            cases[name]()
