"""The networks as candidates of `classifier`, for a budget that has room for them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from firth.classify.learner import Fit
from firth.classify.learners.ensemble import Member
from firth.classify.learners.mlp import MLP
from firth.classify.learners.network import Network
from firth.classify.learners.networks import CNN, HAN, RNN, Attention
from firth.classify.scorer import Placement
from firth.classify.task import NEVER, Task
from firth.core import progress
from firth.core.errors import recorded

_LONG_TEXT = 600  # characters, past which a text has sentences to tell apart
_USUAL_EPOCHS, _LEAST_STEPS, _STEP_SECONDS = 7, 400, 2e-3
# To train on one word once, on one core.
_WORD_SECONDS: dict[type[Network], float] = {
    CNN: 16e-6,
    HAN: 22e-6,
    Attention: 22e-6,
    MLP: 3e-6,
    RNN: 20e-6,
}


def neural_candidates(texts: list[str], task: Task) -> Iterator[Member]:
    """Yield the networks in the order in which they are worth their time."""
    words = float(np.mean([min(len(text) / 5, 1000) for text in texts]))
    steps = len(task.splits) * max(_USUAL_EPOCHS * 0.7 * len(texts) / 32, _LEAST_STEPS)
    unsuited = Attention if sum(map(len, texts)) > _LONG_TEXT * len(texts) else HAN
    for network, word_seconds in _WORD_SECONDS.items():
        if network is unsuited:
            continue
        seconds = steps * (_STEP_SECONDS + 32 * words * word_seconds)
        yield Member(network.kind, partial(_cross_validated, network), texts, seconds, slow=True)


def _cross_validated(network: type[Network], texts: list[str], task: Task) -> Fit:
    """Train once for each split. Each stops early on rows of its own, so the folds stay unseen."""
    learner = network(seed=task.seed, threads=task.threads, device="cpu")
    scores = np.zeros(task.target.outputs.shape)

    def trained(split: int) -> Network:
        rows = np.flatnonzero(task.trains(split))
        with recorded(quiet=True), progress.listening(None):  # it has all been said already
            fit = learner.learn([texts[i] for i in rows], learner.hold_out(task.of_rows(rows)))
        advance(1)
        return fit.scorer

    with progress.task(network.kind, len(task.splits), "networks") as advance:
        for split in task.splits[1:]:
            held = np.flatnonzero(task.folds == split)
            scored = trained(split).scores([texts[i] for i in held], Placement(task.threads))
            scores[held] = scored.scores
        return Fit(trained(NEVER), scores)
