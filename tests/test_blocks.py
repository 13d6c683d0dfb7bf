"""The neural blocks and the optimizer, against PyTorch's own and against NumPy."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from firth import FirthError
from firth.nn import blocks, language, runtime
from firth.nn.optimizer import Adam
from firth.nn.table import Table
from firth.text.sequences import Sequences

LENGTHS = torch.tensor([7, 1, 4])
MASK = blocks.mask_of(LENGTHS, 7)


@pytest.fixture
def states():
    """With noise where the padding is, which must make no difference."""
    torch.manual_seed(0)
    return torch.randn(3, 7, 5)


@pytest.mark.parametrize("cell", ["simple", "lstm", "gru"])
def test_reading_both_ways_equals_pytorch_on_packed_rows(states, cell):
    ours = blocks.Recurrent(5, 4, cell, layers=2, both=True)
    theirs = type(ours.forwards[0])(5, 4, 2, batch_first=True, bidirectional=True)
    theirs.load_state_dict(
        {
            name.replace("l0", f"l{depth}") + suffix: weights
            for suffix, layers in (("", ours.forwards), ("_reverse", ours.backwards))
            for depth, layer in enumerate(layers)
            for name, weights in layer.state_dict().items()
        }
    )
    packed, last = theirs(pack_padded_sequence(states, LENGTHS, True, enforce_sorted=False))
    found = ours(states, MASK)
    torch.testing.assert_close(found[MASK], pad_packed_sequence(packed, True)[0][MASK])
    last = last[0] if cell == "lstm" else last
    torch.testing.assert_close(blocks.Pool(8, "last", 4)(found, MASK), torch.cat([*last[-2:]], 1))


@pytest.mark.parametrize("span", [1, 2, 3, 9])
def test_filters_are_a_convolution(states, span):
    filters = blocks.Filters(5, 6, span)
    kernel = filters.weight.view(6, span, 5).transpose(1, 2)
    expected = nn.functional.conv1d(states.transpose(1, 2), kernel, filters.bias, padding=span // 2)
    torch.testing.assert_close(filters(states), expected.transpose(1, 2)[:, :7])


@pytest.mark.parametrize(
    "make",
    [
        lambda: blocks.Pool(12, "max"),
        lambda: blocks.Pool(12, "mean"),
        lambda: blocks.AttentionPool(12),
        lambda: blocks.Concatenation(12, 9),
    ],
)
def test_padding_never_reaches_a_pooled_vector(states, make):
    context, pool = blocks.Convolutions(5, 4, [2, 3, 4], layers=3), make()
    together = pool(context(states, MASK), MASK)
    for i, length in enumerate(LENGTHS):
        mask = MASK[i : i + 1, :length]
        alone = pool(context(states[i : i + 1, :length], mask), mask)
        torch.testing.assert_close(together[i], alone[0])


def test_the_optimizer_is_adam_with_clipping(states):
    ours = nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 1))
    theirs = copy.deepcopy(ours)
    optimizer, reference = Adam(ours, clip=0.5), torch.optim.Adam(theirs.parameters(), 0.01)
    for _ in range(20):
        for network in (ours, theirs):
            (network(states) - 3).square().mean().backward()
        size = nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        assert size > 0.5
        torch.testing.assert_close(optimizer.step(0.01).norm(), size, rtol=1e-3, atol=0)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


def test_a_table_collects_the_gradient_of_an_embedding_over_several_uses():
    table = Table(10, 3)
    dense = table.weight.detach().clone().requires_grad_()
    for look_up in (table, dense.__getitem__):
        uses = look_up(torch.tensor([[1, 4, 4]])), look_up(torch.tensor([7, 4]))
        (uses[0].square().sum() + uses[1].sin().sum()).backward()
    rows, gradient = table.collect()
    assert rows.tolist() == [1, 4, 7]
    torch.testing.assert_close(gradient, dense.grad[rows])
    assert not len(table.collect()[0])


@pytest.fixture
def predictor():
    torch.manual_seed(0)
    return language.Predictor(300, 8, 6, "lstm", 2, 0.0, 10).eval()


def test_the_sampled_loss_is_exact_when_all_are_drawn_and_close_otherwise(predictor):
    queries, targets = torch.randn(50, 8), torch.randint(300, (50,))
    weights, biases = predictor.table.weight.split([8, 1], 1)
    exact = nn.functional.cross_entropy(queries @ weights.T + biases.T, targets).item()
    with torch.no_grad():
        everything = predictor.table.sampled_loss(queries, targets, torch.ones(300))
        chances = torch.linspace(1, 0.1, 300)
        samples = [predictor.table.sampled_loss(queries, targets, chances) for _ in range(100)]
    assert everything.item() == pytest.approx(exact, rel=1e-5)
    assert np.mean(samples) == pytest.approx(exact, abs=0.03)


def test_windows_with_a_carried_state_equal_one_long_pass(predictor):
    ids = np.random.default_rng(0).integers(0, 300, (60, 1))
    texts, expected = Sequences(ids, np.array([0, 41, 60])), 0
    with torch.no_grad():
        for row in map(torch.from_numpy, (ids[:41].T, ids[41:].T)):
            expected += predictor.table.total_loss(predictor(row[:, :-1], None)[0][0], row[0, 1:])
        parts = language.windows(predictor, texts, np.arange(2), 7)
        assert sum(predictor.table.total_loss(*part) for part in parts) == pytest.approx(expected)


def test_cudnn_is_set_and_put_back_beside_a_programs_own_precision(monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    with runtime._exact_cudnn():
        assert torch.backends.cudnn.rnn.fp32_precision == "ieee"
    assert torch.backends.cudnn.rnn.fp32_precision == "tf32"


def test_what_apples_gpu_cannot_run_is_refused_by_name():
    with pytest.raises(FirthError, match="cannot run an LSTM with a projection"):
        runtime.moved(torch.nn.LSTM(4, 4, proj_size=2), torch.device("mps"))
