"""`student` beside its teacher, `classifier` and model2vec. Run it on one core.

Most cases need `pip install "model2vec[distill,train]"`. All sets draw docs/trade-off.svg.
"""

import time
import warnings
from functools import cache
from math import log10

import numpy as np
from harness import DATA, HERE, WORK, chosen, header, read_split, row
from harness import firth as command

import firth

SETS = "yelp", "trec", "sst2", "banking77"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def speed(predict, texts):
    """The best of three passes, of at least a third of a second each."""
    rates = []
    for _ in range(3):
        started, done = time.process_time(), 0
        while (seconds := time.process_time() - started) < 0.3:
            done += len(predict(texts))
        rates.append(done / seconds)
    return max(rates)


def parts_of(escalating):
    """The student as it would be with no `escalate`, and its teacher."""
    return [escalating._with(_scorer=scorer) for scorer in escalating._scorer.parts]


def trained(name):
    """The `predict` of each of firth's models by name, the student, and its minutes of training."""
    started = time.process_time()
    escalating = firth.StudentClassifier(escalate=0.25).fit(*read_split(name, "train"))
    minutes = (time.process_time() - started) / 60
    student, teacher = parts_of(escalating)
    models = {"classifier": firth.AutoClassifier().fit(*read_split(name, "train"))}
    models |= {"student": student, "escalating 25%": escalating, "teacher": teacher}
    return {key: model.predict for key, model in models.items()}, student, minutes


@cache
def distilled(base):
    from model2vec.distill import distill

    return distill(base)


def model2vec(base, name):
    from model2vec.train import StaticModelForClassification

    model = StaticModelForClassification.from_static_model(model=distilled(base))
    return model.fit(*read_split(name, "train")).to_pipeline().predict


def measured(predict, name):
    texts, labels = read_split(name, "test")
    return float(np.mean(np.array(predict(texts)) == labels)), speed(predict, texts[:2000])


def unlabelled():
    texts, labels = read_split("ag_news", "train")
    model = firth.StudentClassifier(escalate=1).fit(
        texts[:500], labels[:500], unlabelled=texts[500:]
    )
    models = (
        firth.AutoClassifier().fit(texts[:500], labels[:500]),
        *parts_of(model),
    )
    header("Set", "classifier", "student", "teacher")
    row("ag_news, 500 labels", *(f"{m.score(*read_split('ag_news', 'test')):.1%}" for m in models))


def pairs():
    train, test = (
        firth.read_dataset(DATA / f"wordsim/sick/SICK_{part}.txt", pair=(2, 3), label=5)
        for part in ("train", "test_annotated")
    )
    escalating = firth.StudentClassifier(escalate=0.25, made_up=30_000).fit(train)
    student, teacher = parts_of(escalating)
    models = firth.AutoClassifier().fit(train), student, escalating, teacher
    header("Set", "classifier", "student", "escalating", "teacher")
    some = student._asked(test)[:1000]
    row(
        "SICK",
        *(f"{m.evaluate(test)['accuracy']:.1%}, {speed(m.predict, some):,.0f}" for m in models),
    )


def no_labels():
    """The teacher was trained on many of mr's sentences, so accuracy on them would mean nothing."""
    teacher, texts = firth.load(SENTIMENT), read_split("mr", "test")[0]
    theirs, slow = teacher.predict(texts), speed(teacher.predict, texts[::8])
    header("mr, with the options", "Agreement", "Texts a second", "The teacher's")
    for options in ({"generator": "none", "made_up": 8000}, {}):
        student = firth.StudentClassifier(teacher=teacher, **options)
        student.fit(read_split("mr", "train")[0])
        agreement, fast = np.mean(student.predict(texts) == theirs), speed(student.predict, texts)
        row(options, f"{agreement:.1%}", f"{fast:,.0f} ({fast / slow:.0f}x)", f"{slow:.0f}")


def draw(results):
    """Mean accuracy against the geometric mean of speed."""
    every = {name: np.array([own[name] for own in results]) for name in results[0]}
    points = {name: (np.log10(x[:, 1]).mean(), 100 * x[:, 0].mean()) for name, x in every.items()}
    low, high = (int(f(y for _, y in points.values())) for f in (min, max))

    def place(power, score):
        return round(60 + 150 * (power - 2)), round(270 - 240 * (score - low) / (high + 1 - low))

    parts = ['<rect width="640" height="330" fill="white"/>']
    for score in range(low, high + 2, 2):
        y = place(2, score)[1]
        parts += [f'<path d="M60 {y}H620" stroke="#ddd"/><text x="36" y="{y + 4}">{score}%</text>']
    for rate in (100, 1000, 10_000, 100_000):
        parts += [f'<text x="{place(log10(rate), low)[0]}" y="294">{rate:,}</text>']
    parts += ['<text x="340" y="318">texts a second, on one core</text>']
    for name, point in points.items():
        (x, y), colour = place(*point), "#888" if name == "model2vec" else "#1f66c1"
        label = (
            "transformer"
            if name == "teacher"
            else name.replace("escalating", "student, escalating")
        )
        parts += [f'<g fill="{colour}"><circle cx="{x}" cy="{y}" r="6"/>']
        y += 22 if name.startswith("escalating") else -12  # clear of the teacher's label
        parts += [f'<text x="{x}" y="{y}" font-weight="bold">{label}</text></g>']
    style = 'font-family="sans-serif" font-size="13" text-anchor="middle" fill="#555"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="330" {style}>'
    (HERE.parent / "docs/trade-off.svg").write_text("\n".join([opening, *parts, "</svg>\n"]))


if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    others = {case.__name__: case for case in (unlabelled, pairs, no_labels)}
    results, names = [], chosen([*SETS, *others])
    compared = "classifier", "student", "escalating", "teacher", "model2vec"
    header("Set", *compared, "MB", "Cold start", "Minutes")
    for name in (name for name in names if name in SETS):
        models, student, minutes = trained(name)
        models["model2vec"] = model2vec(student.describe()["options"]["base"], name)
        results.append({key: measured(predict, name) for key, predict in models.items()})
        student.save(path := WORK / "student.firth")
        cold = sorted(command("predict", path, stdin="a zyzzyva").seconds for _ in range(5))[2]
        cells = (f"{score:.1%}, {rate:,.0f}" for score, rate in results[-1].values())
        row(name, *cells, f"{path.stat().st_size / 1e6:.1f}", f"{cold:.2f} s", f"{minutes:.0f}")
    if len(results) == len(SETS):
        draw(results)
    for name in (name for name in names if name in others):
        others[name]()
