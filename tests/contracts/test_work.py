"""Work: cost is about linear, and a served request is bounded and stalls no other."""

import threading
import time
from itertools import islice, product
from string import ascii_lowercase

import httpx
import pytest
from jobs import SAVED
from servers import threaded

import firth
from firth import catalog
from firth.core import progress
from firth.serve.routes import routes_of
from firth.text.tokenizer import Tokenizer


@pytest.fixture
def endless(monkeypatch):
    """Makes a classifier's explanation go on until it is cancelled. The event says that it was."""
    stopped = threading.Event()

    def explain(self, model, texts):
        try:
            with progress.task("explaining", None, "words") as advance:
                while texts == ["endless"]:
                    time.sleep(0.01)
                    advance(1)
        except progress.Cancelled:
            stopped.set()
            raise
        return [{}] * len(texts)

    monkeypatch.setattr(catalog.CLASSIFIER.load().explain, "respond", explain)
    return stopped


def test_a_slow_request_stalls_no_other_route_and_ends_with_its_caller(classifier, endless):
    with threaded(classifier, max_seconds=3600) as client:
        with httpx.Client(base_url=client.base_url, trust_env=False) as leaving:
            body = b'{"texts": ["endless"]}'
            stream = leaving.stream("POST", "/explain", content=body, timeout=1)
            waiting = threading.Thread(
                target=pytest.raises, args=(httpx.ReadTimeout, stream.__enter__)
            )
            waiting.start()
            while waiting.is_alive():
                assert client.post("/predict", json={"texts": ["cat"]}).is_success
        assert endless.wait(60)
        assert client.post("/explain", json={"texts": ["cat"]}).is_success


def test_a_request_has_a_limit_of_time(classifier, endless):
    with threaded(classifier, max_seconds=0.5) as client:
        reply = client.post("/explain", json={"texts": ["endless"]})
        assert (reply.status_code, "--max-seconds" in reply.text) == (413, True)
        assert endless.wait(60)


@pytest.mark.parametrize("name", [name for name in catalog.kinds() if name in SAVED])
def test_every_route_stops_between_texts(name, monkeypatch):
    for route in routes_of(firth.load(SAVED[name])).values():
        gone, sizes = threading.Event(), []
        monkeypatch.setattr(
            route.verb,
            "respond",
            lambda _, __, texts, g=gone, s=sizes: g.set() or s.append(len(texts)) or texts,
        )
        with pytest.raises(progress.Cancelled), progress.cancelled_by([gone]):
            route.work(["a"] * 1001, {})
        assert len(sizes) == 1


def test_a_transformer_stops_within_one_text(monkeypatch):
    model, gone = firth.load(SAVED["transformer"]), threading.Event()
    gone.set()
    with pytest.raises(progress.Cancelled), progress.cancelled_by([gone]):
        model.explain("the cat and the dog")


# The models whose inputs are not one text.
NOT_A_TEXT = {"verification", "siamese", "reader"}


@pytest.mark.parametrize("name", [x for x in catalog.kinds() if x in SAVED and x not in NOT_A_TEXT])
def test_ten_times_the_words_are_about_ten_times_the_work(name, monkeypatch):
    """The measure is the characters that are tokenized, since scoring a text again does that."""
    sizes, split = [], Tokenizer.split

    def counting(self, texts, **how):
        sizes.append(sum(map(len, texts)))
        return split(self, texts, **how)

    def work(route, words):
        sizes.clear()
        text = " ".join(f"cat {a}{b}" for a, b in islice(product(ascii_lowercase, repeat=2), words))
        route.work([f"{text}. Where is the cat?"], {})
        return sum(sizes)

    monkeypatch.setattr(Tokenizer, "split", counting)
    for verb, route in routes_of(firth.load(SAVED[name])).items():
        if verb in ("predict", "explain", "encode"):
            assert work(route, 600) <= 20 * work(route, 60), verb
