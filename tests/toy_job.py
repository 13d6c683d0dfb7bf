"""A whole job in one file: guessing how long a text's words are."""

from dataclasses import dataclass
from statistics import fmean

from firth.core.model import Model
from firth.core.options import option
from firth.data.readers.texts import as_texts
from firth.job.verbs import Evaluate, Job, Predict


class Ruler(Model):
    """Learns the usual length of a word."""

    kind = "ruler"

    margin: float = option(0.0, "Letters to add to the mean.", least=0)

    def fit(self, texts):
        self.usual = fmean(len(word) for text in as_texts(texts) for word in text.split())
        return self._end_fit()

    def evaluate(self, texts):
        lengths = [len(word) for text in as_texts(texts) for word in text.split()]
        return {"error": fmean(abs(length - self.usual) for length in lengths)}

    def _state(self):
        return {"usual": self.usual}

    def _restore(self, state):
        self.usual = state["usual"]


@dataclass
class Measured:
    long_words: int
    words: int


class Measure(Predict[Ruler, Measured]):
    """Count the words that are longer than usual."""

    times: int = option(1, "How many times as long.", least=1)

    def answer(self, model, inputs):
        limit = self.times * model.usual + model.margin
        return [Measured(sum(len(w) > limit for w in t.split()), len(t.split())) for t in inputs]


JOB = Job(predict=Measure, evaluate=Evaluate)
