"""Small invented data, with a structure that any working model must find."""

import random
from functools import cache
from tempfile import TemporaryDirectory

TOPICS = {
    "animals": ["cat", "dog", "horse", "sheep", "goat", "mouse", "rabbit", "donkey"],
    "fruit": ["apple", "pear", "plum", "cherry", "melon", "grape", "lemon", "peach"],
    "tools": ["hammer", "saw", "drill", "chisel", "pliers", "wrench", "file", "clamp"],
}
FILLER = ["the", "a", "and", "with", "near"]


def labelled(rows=90, seed=0, length=6):
    rng = random.Random(seed)
    labels = [list(TOPICS)[i % len(TOPICS)] for i in range(rows)]
    bags = [rng.choices(TOPICS[label], k=length) + rng.choices(FILLER, k=2) for label in labels]
    return [" ".join(rng.sample(bag, len(bag))) for bag in bags], labels


def corpus(rows=600, seed=0):
    return labelled(rows, seed, length=10)[0]


def passages(rows=60, seed=0):
    """Documents of three short sentences on one topic."""
    rng = random.Random(seed)
    topics = [list(TOPICS.values())[i % len(TOPICS)] for i in range(rows)]
    return ["\n".join(" ".join(rng.choices(words, k=4)) for _ in range(3)) for words in topics]


def translations(rows=400, seed=0):
    """Into a language that spells each word backwards."""
    rng, words = random.Random(seed), TOPICS["fruit"]
    sources = [rng.sample(words, rng.randint(2, 4)) for _ in range(rows)]
    return [" ".join(s) for s in sources], [" ".join(w[::-1] for w in s) for s in sources]


def transformer(folder, kind="bert", width=16, more=(), head="", **settings):
    """A BERT with random weights, which reads 24 tokens at a time and knows the toy words.

    `head` is the end of a class's name, such as ForSequenceClassification.
    """
    import torch
    import transformers
    from transformers import AutoConfig, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", *FILLER]
    words += [*(word for topic in TOPICS.values() for word in topic), *more]
    sizes = {"hidden_size": width, "intermediate_size": width, "max_position_embeddings": 24}
    sizes |= {"num_hidden_layers": 3, "num_attention_heads": 2, "vocab_size": len(words)}
    if kind == "modernbert":
        sizes |= {"pad_token_id": 0, "local_attention": 4, "global_attn_every_n_layers": 2}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **sizes | settings)
    getattr(transformers, f"AutoModel{head}").from_config(config).save_pretrained(folder)
    vocabulary = {word: i for i, word in enumerate(words)}
    BertTokenizer(vocab=vocabulary, model_max_length=24).save_pretrained(folder)
    return folder


@cache
def _base():
    folder, letters = TemporaryDirectory(), "abcdefghijklmnopqrstuvwxyz"
    more = [*letters, *(f"##{x}" for x in letters if x != "s"), *TOPICS, "##son", "port", "then"]
    transformer(folder.name, width=64, more=[*more, "sailed", "rain", "fell", "to", "on", "."])
    return folder


def base():
    """The folder of a wider one, which is made once and can spell any word."""
    return _base().name


def rated(rows=300, seed=0):
    """The number is how many fruits a text names, give or take."""
    rng = random.Random(seed)
    counts = [rng.randint(0, 8) for _ in range(rows)]
    bags = [
        rng.choices(TOPICS["fruit"], k=n) + rng.choices(TOPICS["tools"], k=8 - n) for n in counts
    ]
    return [" ".join(rng.sample(bag, 8)) for bag in bags], [n + rng.gauss(0, 0.5) for n in counts]


def alike(rows=240, seed=0):
    """Pairs of texts, which score 1 if they are on one topic."""
    rng, topics = random.Random(seed), list(TOPICS.values())
    chosen = [(i % 3, rng.choice([i % 3, rng.randrange(3)])) for i in range(rows)]
    pairs = [tuple(" ".join(rng.choices(topics[t], k=3)) for t in both) for both in chosen]
    return pairs, [float(a == b) for a, b in chosen]


def multilabelled(rows=150, seed=0):
    rng = random.Random(seed)
    labels = [sorted(rng.sample(list(TOPICS), rng.choice([1, 2]))) for _ in range(rows)]
    texts = [" ".join(w for name in row for w in rng.choices(TOPICS[name], k=4)) for row in labels]
    return texts, labels


def write_table(path, texts, labels):
    rows = "".join(f"{text},{label}\n" for text, label in zip(texts, labels, strict=True))
    path.write_text(f"text,label\n{rows}", encoding="utf-8")


def tagged(rows=200, seed=0):
    """Sentences with made-up names, which only their spelling and neighbours give away."""
    rng, sentences, tags = random.Random(seed), [], []

    def name(ending=""):
        return "".join(rng.choices("bdgklmaeiou", k=4)).capitalize() + ending

    for _ in range(rows):
        person = [(name(), "B-PERSON"), (name("son"), "I-PERSON")]
        place = [("Port", "B-PLACE"), (name(), "I-PLACE")]
        start = rng.choice(
            [[("Then", "O"), *person, ("sailed", "O")], [("Rain", "O"), ("fell", "O")]]
        )
        pairs = [*start, (rng.choice(["to", "on"]), "O"), *place, (".", "O")]
        sentences.append([word for word, _ in pairs])
        tags.append([tag for _, tag in pairs])
    return sentences, tags


def stories(rows=400, seed=0, length=4):
    """People move about. The answer is where one of them went last."""
    rng, found = random.Random(seed), []
    for _ in range(rows):
        people = rng.choices(["Ann", "Bo", "Cy"], k=length)
        places = rng.choices(["barn", "mill", "pier"], k=length)
        asked = rng.choice(people)
        last = max(i for i, person in enumerate(people) if person == asked)
        facts = [f"{a} went to the {b}." for a, b in zip(people, places, strict=True)]
        question = {"question": f"Where is {asked}?", "answer": places[last], "support": [last + 1]}
        found.append({"facts": facts} | question)
    return found
