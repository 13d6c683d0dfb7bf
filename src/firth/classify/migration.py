"""Opening the classifiers and regressors of formats 1 and 2, each of which had its own layout."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from firth.classify.inputs import Inputs
from firth.classify.labels import Labels
from firth.classify.numbers import Estimates
from firth.classify.scorer import packed
from firth.core.modelfile import State, checked, checked_indices

_ESTIMATORS_OPTIONS = "class_weight", "precision", "min_familiarity"
_FACTS = {"search": "search", "comparison": "comparison", "history": "history", "cut": "cut_texts"}


def upgraded(kind: str, state: State) -> State:
    """Rearrange an older file's state. The components inside it have been opened already."""
    if kind == "regressor":
        return _regressor(state)
    inputs = Inputs.of(state["facts"]["columns"], int(state.get("columns", 0)))
    facts = state["facts"] | {new: state[old] for old, new in _FACTS.items() if old in state}
    if "max_facts" in state["options"]:  # a question answerer
        facts["cut"] = facts.pop("cut_texts")
    absent = {"abstention": [0, 0], "familiarity": None, "sketches": np.zeros((0, 16), np.uint8)}
    own = {"scorer": _scorer(kind, state, inputs), "inputs": vars(inputs)}
    return absent | state | own | {"facts": facts | state.get("taught", {})}


def _scorer(kind: str, state: State, inputs: Inputs) -> State:
    if kind == "memory-based":
        parts = {name: state[name] for name in ("features", "symbols", "labels")}
        return {"scorer": "memory", "neighbours": state["scorer"], "names": state["texts"]} | parts
    if kind == "student":
        return _student(state)
    if "transformer" in state:
        reader = {"inputs": vars(inputs), "max_length": state["options"]["max_length"]}
        own = {"alone": None} | state | reader | {"scorer": "encoded"}
        if kind == "zero-shot":
            return own
        if not state["ngrams"]:
            return _blend([1.0], [own])
        return _blend(state["shares"], [own, _ngrams(state["ngrams"])])
    if "blend" in state:
        features = state["features"] | {"conjunctions": bool(inputs.symbols)}
        own = {"scorer": "features", "features": features, "blend": state["blend"]}
        if not (networks := state.get("networks")):
            return own
        shares, models = zip(*networks, strict=True)
        return _blend([1.0, *shares], [own, *(packed(model._scorer) for model in models)])
    options = {k: v for k, v in state["options"].items() if k not in _ESTIMATORS_OPTIONS}
    return state | {"scorer": kind, "options": options}  # a network


def _blend(shares: list[float], parts: list[State]) -> State:
    return {"scorer": "blend", "shares": shares, "parts": parts}


def _ngrams(state: State) -> State:
    matrix = {"scorer": "linear", "share": 1.0} | state["scorer"]
    return {"scorer": "features", "features": state["features"], "blend": [matrix]}


def _student(state: State) -> State:
    parts = [_ngrams(state["ngrams"]), {"scorer": "convolution"} | state["network"]]
    fast = {"inner": _blend(state["shares"][::-1], parts), "calibration": state["alone"]}
    scorer = {"scorer": "escalating", "fast": fast | {"columns": None}}
    if not (escalation := state["escalation"]):
        return scorer | {"slow": None, "threshold": 2.0}
    teacher = escalation["teacher"]
    slow = {"inner": packed(teacher._scorer), "calibration": vars(teacher._calibration)}
    slow["columns"] = teacher._labels.columns_of(Labels.restore(state["labels"]))
    return scorer | {"slow": slow, "threshold": escalation["threshold"]}


def _regressor(state: State) -> State:
    classifier, bins = state["learner"], state["bins"]
    names = [f"above {cut!r}" for cut in checked(bins["cuts"], np.float64, None).tolist()]
    columns = classifier._labels.columns_of(Labels(tuple(names), "lists"))
    learner = {"model": classifier.kind, "options": classifier._trained}
    own = {name: state[name] for name in ("options", "held_out")}
    own |= {"intervals": bins | {"columns": columns}, "roles": state.get("roles", {})}
    return classifier._state() | own | {"facts": classifier._facts | {"learner": learner}}


@dataclass(frozen=True)
class Cuts:
    """How a regressor of format 2 makes a number of its logits, one for being above each cut."""

    cuts: np.ndarray
    columns: np.ndarray  # each cut's
    means: np.ndarray  # of the training numbers below the first cut, between each two, and above
    ends: np.ndarray  # the least and the greatest of them
    mean: float
    line: np.ndarray  # the value's slope on the distribution's mean, and its intercept
    reach: np.ndarray  # of the interval from the value, down and up, in the distribution's spreads

    def estimates(self, logits: np.ndarray) -> Estimates:
        probabilities = np.exp(-np.logaddexp(0, -logits[:, self.columns]))
        above = -np.sort(-probabilities, axis=1)  # a higher cut cannot be likelier to be passed
        shares = -np.diff(above, prepend=1, append=0)
        centres = shares @ self.means
        variances = (shares * (self.means - centres[:, None]) ** 2).sum(axis=1)
        spreads = np.sqrt(variances + shares @ (np.gradient(self.means) ** 2 / 12))
        values = np.clip(self.line[0] * centres + self.line[1], *self.ends)
        return Estimates(values, *np.clip(values + self.reach[:, None] * spreads, *self.ends))

    def state(self) -> State:
        return vars(self)

    @classmethod
    def restore(cls, state: State) -> Self:
        cuts = checked(state["cuts"], np.float64, None)
        columns = checked_indices(state["columns"], len(cuts), len(cuts))
        means = checked(state["means"], np.float64, len(cuts) + 1)
        pairs: Any = {
            name: checked(state[name], np.float64, 2) for name in ("ends", "line", "reach")
        }
        return cls(cuts, columns, means, mean=float(state["mean"]), **pairs)
