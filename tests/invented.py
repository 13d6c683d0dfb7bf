"""Invented authors. Each has habits among near-synonyms, and each document a topic of its own."""

import random
from pathlib import Path

CHOICES = {
    "on": ["on", "upon"],
    "while": ["while", "whilst", "as"],
    "but": ["but", "yet", "though"],
    "very": ["very", "quite", "rather"],
    "among": ["among", "amongst", "amid"],
    "often": ["often", "always", "seldom"],
    "so": ["so", "thus", "hence"],
    "the": ["the", "this", "that"],
    "mark": [",", ";", ":"],
    "end": [".", "!"],
}
THINGS = [
    "river", "mill", "garden", "harbour", "lantern", "orchard", "bridge", "market", "tower",
    "meadow", "wagon", "kettle", "letter", "window", "ladder", "forest", "cellar", "chapel",
    "island", "basket", "anchor", "mirror", "saddle", "barrel", "candle", "engine",
]  # fmt: skip
STATES = ["quiet", "cold", "bright", "narrow", "heavy", "grey", "green", "hollow", "strange"]
DEEDS = ["stood", "waited", "leaned", "turned", "rested", "shone", "faded", "moved", "rose"]
SENTENCES = [
    "{the} {thing} {deed} {on} {the} {thing}{mark} {but} it was {very} {state}{end}",
    "{while} {the} {state} {thing} {deed}{mark} a {thing} {often} {deed} {among} us{end}",
    "we {often} {deed} {on} a {state} {thing}{mark} and {so} {the} {thing} grew {state}{end}",
    "{so} a {very} {state} {thing} {deed} {among} them {while} {the} {thing} {deed}{end}",
]


def written(author, number=0, words=300, things=20):
    """A document by one of any number of authors, who are named like author-a."""
    own, rng = random.Random(author), random.Random(f"{author} {number}")
    habits = {slot: [own.random() ** 3 + 0.03 for _ in ways] for slot, ways in CHOICES.items()}
    open_slots = {"thing": rng.sample(THINGS, things), "state": STATES, "deed": DEEDS}

    class Slots(dict):
        def __missing__(self, slot):
            return rng.choices(CHOICES.get(slot) or open_slots[slot], habits.get(slot))[0]

    sentences = []
    while sum(len(sentence.split()) for sentence in sentences) < words:
        sentences.append(rng.choice(SENTENCES).format_map(Slots()).capitalize())
    return "\n".join(sentences) + "\n"


def names(letters):
    return [f"author-{letter}" for letter in letters]


def library(letters="abc", each=4, words=300, first=0):
    numbers = range(first, first + each)
    found = [(written(name, n, words), name) for name in names(letters) for n in numbers]
    return [text for text, _ in found], [name for _, name in found]


def problems(letters="abcdefgh", first=0, words=300):
    """Pairs, and whether each is by one author."""
    authors, pairs = names(letters), []
    for author, other in zip(authors, authors[1:] + authors[:1], strict=True):
        known = written(author, first, words)
        pairs += [
            (known, written(author, first + 1, words)),
            (known, written(other, first + 2, words)),
        ]
    return pairs, [True, False] * len(authors)


def write_folders(folder, letters="abc", each=4, words=300):
    for name in names(letters):
        Path(folder, name).mkdir(parents=True)
        for n in range(each):
            Path(folder, name, f"{n + 1}.txt").write_text(written(name, n, words))
    return folder
