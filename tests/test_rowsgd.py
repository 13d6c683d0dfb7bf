"""The row-SGD kernels against the losses written out in NumPy, and against numerical gradients."""

import heapq
import os
import re
import subprocess
import sys
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from firth import Doc2Vec, kernels
from firth.core.aligned import padded, padded_copy
from firth.embed.engine import OutputLayer, WindowTrainer, huffman_paths, keep_chances
from firth.embed.word2vec import context_loop

WORDS = 40
COUNTS = np.arange(WORDS, 0, -1) ** 2


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def loss_of(layer, loss, outputs, hidden, target, noise):
    """The definition of each loss, for one hidden vector."""
    scores = outputs @ hidden
    if loss == "softmax":
        return np.log(np.exp(scores).sum()) - scores[target]
    if loss == "hierarchical":
        path = layer.outputs.paths[slice(*layer.outputs.path_starts[target : target + 2])]
        return -np.log(sigmoid(scores[path >> 1] * (2 * (path & 1) - 1))).sum()
    if loss == "nce":
        noise_chances = COUNTS**0.75 / (COUNTS**0.75).sum()
        from_data = np.exp(scores) / (np.exp(scores) + len(noise) * noise_chances)
        return -np.log(from_data[target]) - np.log(1 - from_data[noise]).sum()
    return -np.log(sigmoid(scores[target])) - np.log(sigmoid(-scores[noise[noise != target]])).sum()


def train(loop, layer, words, lows, highs, noise, first, last, rate, records=0):
    windows = kernels.sampling.Windows(
        *np.array(np.broadcast_arrays(words, records, lows, highs, words), np.int32)
    )
    with layer.scratch() as scratch:
        loop(
            windows,
            noise,
            layer.outputs,
            kernels.rowsgd.Stretch(first, last, rate, 0.0, 0),
            scratch,
        )
    return scratch.loss


def architecture(name, inputs, documents):
    """A kernel; its hidden vectors for the window 1, 2, [target], 4; and the rows in each mean."""
    rowsgd, width, near = kernels.rowsgd, inputs.shape[1], [1, 2, 4]
    if name == "skipgram":
        return partial(rowsgd.skipgram, inputs, 2), lambda i, d: i[near], 1
    if name == "subword":
        members = np.arange(3 * WORDS, dtype=np.int32) * 7 % WORDS
        loop = partial(
            rowsgd.subword,
            inputs,
            3 * np.arange(WORDS + 1),
            members,
            padded(16, width),
            np.empty(3, np.intp),
            2,
        )
        return loop, lambda i, d: i[members.reshape(-1, 3)[near]].mean(axis=1), 3
    work = padded(2, 5 * width if name == "dm-concat" else width)
    loop = partial(
        rowsgd.context, inputs, documents[: name != "cbow"], work, np.empty((1, 6), np.intp)
    )
    return loop, *{
        "cbow": (lambda i, d: [i[near].mean(axis=0)], 3),
        "dm": (lambda i, d: [(i[near].sum(axis=0) + d[0]) / 4], 4),
        "dm-concat": (lambda i, d: [np.concatenate([i[1], i[2], d[0], i[4], 0 * d[0]])], 1),
    }[name]


@pytest.mark.parametrize("loss", ["negative", "hierarchical", "nce", "softmax"])
@pytest.mark.parametrize("name", ["skipgram", "subword", "cbow", "dm", "dm-concat"])
def test_a_step_follows_the_numerical_gradient(name, loss):
    rng, dim, target, rate = np.random.default_rng(0), 11, 36, 2e-4
    inputs, documents = (padded_copy(rng.normal(0, 0.4, (rows, dim))) for rows in (WORDS, 1))
    outputs = padded_copy(rng.normal(0, 0.3, (WORDS, 80 if name == "dm-concat" else dim)))
    layer = OutputLayer(outputs, loss, COUNTS, 8, 0.75)
    noise = np.tile(np.array([0, 5, 5, target, 9, 1, 2, 39], np.int32)[: layer.negatives], (4, 1))
    loop, hiddens, averaged = architecture(name, inputs, documents)
    before = [matrix.astype(float) for matrix in (inputs, documents, outputs)]

    def objective(which=0, change=0):
        i, d, o = (matrix + change if n == which else matrix for n, matrix in enumerate(before))
        return sum(loss_of(layer, loss, o, h, target, noise[0]) for h in hiddens(i, d))

    measured = train(loop, layer, [1, 2, target, 4], [0] * 4, [4] * 4, noise, 2, 3, rate)
    assert measured[0] == pytest.approx(objective(), rel=0.01)
    # Each row of a mean gets the mean's whole update, as in word2vec.
    for which, (now, factor) in enumerate(
        [(inputs, averaged), (documents, averaged), (outputs, 1)]
    ):
        for direction in rng.normal(size=(4, *now.shape)):
            slope = (
                objective(which, 1e-5 * direction) - objective(which, -1e-5 * direction)
            ) / 2e-5
            taken = ((before[which] - now) * direction).sum() / rate / factor
            assert taken == pytest.approx(slope, rel=0.01, abs=0.03)


def reference_skipgram(inputs, outputs, windows, noise, rate):
    """Blocks of ten neighbours against tiles of six outputs, scored and then moved in turn."""
    for at, (target, low, high) in enumerate(zip(*windows, strict=True)):
        near = [windows[0][i] for i in range(low, high) if i != at]
        rows = np.array([target, *noise[at]])
        for block in (near[i : i + 10] for i in range(0, len(near), 10)):
            for tile in (rows[i : i + 6] for i in range(0, len(rows), 6)):
                errors = (tile == target) - sigmoid(inputs[block] @ outputs[tile].T)
                old = outputs[tile]
                for word, gains in zip(block, rate * errors, strict=True):
                    outputs[tile] += np.outer(gains, inputs[word])
                    inputs[word] += gains @ old


@pytest.mark.parametrize(
    ("dim", "window", "negatives"),
    [(1, 1, 1), (7, 3, 5), (8, 5, 6), (33, 12, 13), (100, 5, 5), (300, 2, 2)],
)
def test_skipgram_equals_a_numpy_reference(dim, window, negatives):
    rng, places = np.random.default_rng(dim), np.arange(60)
    inputs, outputs = (padded_copy(rng.normal(0, dim**-0.5, (200, dim))) for _ in range(2))
    expected = inputs.astype(float), outputs.astype(float)
    reach = rng.integers(1, window + 1, 60)
    windows = (
        rng.integers(0, 25, 60),
        np.maximum(places - reach, 0),
        np.minimum(places + reach + 1, 60),
    )
    noise = np.array([25 + rng.choice(175, negatives, False) for _ in places], np.int32)
    layer = OutputLayer(outputs, "negative", np.ones(200), negatives)
    train(partial(kernels.rowsgd.skipgram, inputs, window), layer, *windows, noise, 0, 60, 0.05)
    reference_skipgram(*expected, windows, noise, 0.05)
    np.testing.assert_allclose(inputs, expected[0], atol=2e-5)
    np.testing.assert_allclose(outputs, expected[1], atol=2e-5)


def reference_context(name, inputs, documents, outputs, windows, noise, rate):
    """The next word of each part of the text, all scored against the same negatives, then moved."""
    (words, records, lows, highs), parts = windows, noise.shape[1]
    length, loss = -(-len(words) // parts), 0
    for turn in range(length):
        moves, negatives = [], noise[turn * parts]
        for at in range(turn, len(words), length):
            near = [inputs[words[i]] for i in range(lows[at], highs[at]) if i != at]
            if near := near + [documents[records[at]]] * (name != "cbow"):
                hidden, rows = np.mean(near, 0), [words[at], *negatives[negatives != words[at]]]
                errors = (np.arange(len(rows)) == 0) - sigmoid(outputs[rows] @ hidden)
                loss -= np.log(1 - abs(errors)).sum()
                moves += [(row, errors @ outputs[rows]) for row in near]
                moves += [(outputs[row], e * hidden) for row, e in zip(rows, errors, strict=True)]
        for row, change in moves:
            row += rate * change
    return loss


@pytest.mark.parametrize("name", ["cbow", "dm", "dbow"])
@pytest.mark.parametrize(("dim", "negatives"), [(7, 2), (33, 3), (100, 5)])
def test_words_taken_together_equal_a_numpy_reference(name, dim, negatives):
    rng, places, window = np.random.default_rng(dim), np.arange(61), 3 * (name != "dbow")
    matrices = [padded_copy(rng.normal(0, dim**-0.5, (70, dim))) for _ in range(3)]
    expected, reach = [m.astype(float) for m in matrices], rng.integers(0, window + 1, 61)
    words, records = rng.permutation(61), places // 4
    windows = words, records, np.maximum(places - reach, 0), np.minimum(places + reach + 1, 61)
    noise = rng.integers(0, 70, (61, negatives), np.int32)
    noise[0, 1] = words[0]  # which is no negative for that word
    inputs, documents, outputs = matrices
    layer = OutputLayer(outputs, "negative", np.ones(1000), negatives)
    trainer = WindowTrainer(None, inputs, layer, None, window, True)
    loop = context_loop(documents[: 70 * (name != "cbow")], trainer)
    measured = train(loop, layer, words, *windows[2:], noise, 0, 61, 0.05, records)
    loss = reference_context(name, *expected, windows, noise, 0.05)
    assert measured[0] == pytest.approx(loss, rel=1e-4)
    np.testing.assert_allclose(matrices, expected, atol=2e-5)


def test_a_long_document_bears_a_high_rate():
    chances = 1 / np.arange(1, 3001)
    books = np.random.default_rng(0).choice(3000, (2, 100_000), p=chances / chances.sum())
    model = Doc2Vec(rate=0.3, epochs=3, threads=1).fit([[f"w{i}" for i in b] for b in books])
    assert model.losses_[-1] < 6 * np.log(2)


@pytest.mark.parametrize("negatives", [2, 3, 4, 5])
def test_words_taken_together_meet_each_drawn_negative_once(negatives):
    layer = OutputLayer(padded(10**6, 1), "negative", np.ones(10**6), negatives, 1)
    used = layer.noise(300, np.uint64(0))[:: layer.together]
    assert used.size == len(np.unique(used)) == 300


def test_the_kernel_is_right_without_wide_vectors_or_fused_arithmetic():
    """LLVM then splits each vector over 128-bit registers, as it does for Arm."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        f"{__file__}::test_skipgram_equals_a_numpy_reference",
    ]
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("triple", "processor", "features", "instruction"),
    [
        ("x86_64-linux-gnu", "skylake-avx512", "+avx512f", r"vfmadd\w+\s.*zmm"),
        ("x86_64-linux-gnu", "haswell", "+avx2", r"vfmadd\w+\s.*ymm"),
        ("aarch64-linux-gnu", "neoverse-n1", "+neon", r"fmla\s.*\.4s"),
    ],
)
@pytest.mark.parametrize("product", ["score", "update", "score_apart", "update_apart"])
def test_each_processor_gets_fused_code_that_keeps_its_sums_in_registers(
    triple, processor, features, instruction, product
):
    from llvmlite import binding, ir

    from firth.kernels import tiles

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    write = getattr(tiles, product).__wrapped__.__wrapped__
    kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * (write.__code__.co_argcount - 1))
    function = ir.Function(ir.Module(), kind, product)
    builder = ir.IRBuilder(function.append_basic_block())
    write(tiles.Code(builder, tiles.lanes(features)), *function.args)
    builder.ret_void()
    machine = binding.Target.from_triple(triple).create_target_machine(processor, opt=3)
    module = binding.parse_assembly(str(function.module))
    module.triple, module.data_layout = triple, str(machine.target_data)
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    code = machine.emit_assembly(module)
    loops = re.findall(r"(?ms)^(\.LBB\w+):((?:(?!^\.LBB).)*?)\s\1$", code)
    innermost = [body for _, body in loops if len(re.findall(instruction, body)) >= 6]
    assert innermost
    assert not any(re.search(r"[yz]mm.*%rsp|%rsp.*[yz]mm|q\d+, \[sp", body) for body in innermost)


def output_step(loss, negatives, weights, hidden, target, trials=1):
    """The mean change of the output layer in one step, over the rate, and the mean loss."""
    change = losses = 0
    for seed in np.random.default_rng(0).integers(2**63, size=trials, dtype=np.uint64):
        inputs, outputs = padded_copy(hidden[None]), padded_copy(weights)
        layer = OutputLayer(outputs, loss, COUNTS, negatives, 0.75)
        loop = partial(kernels.rowsgd.skipgram, inputs, 1)
        losses += train(loop, layer, [0, target], [0, 0], [2, 2], layer.noise(2, seed), 1, 2, 1e-3)[
            0
        ]
        change += (outputs[:, : weights.shape[1]] - weights) / 1e-3
    return change / trials, losses / trials


def test_hierarchical_probabilities_sum_to_one():
    rng = np.random.default_rng(1)
    weights, hidden = rng.normal(size=(WORDS, 8)).astype(np.float32), rng.normal(0, 0.3, 8)
    losses = [output_step("hierarchical", 0, weights, hidden, word)[1] for word in range(WORDS)]
    assert np.exp(-np.array(losses)).sum() == pytest.approx(1, abs=2e-3)


def test_a_tree_that_has_grown_keeps_its_old_paths_and_sums_to_one():
    lots, scores = np.split(COUNTS, [25, 26, 33]), np.random.default_rng(0).normal(size=WORDS)
    layers = (
        OutputLayer(padded(WORDS, 8), "hierarchical", COUNTS, trees=t) for t in (lots[:1], lots)
    )
    old, new = (np.split(x.outputs.paths, x.outputs.path_starts[1:-1]) for x in layers)
    assert all(before.tolist() == now[:-3].tolist() for before, now in zip(old, new, strict=False))
    chances = [sigmoid(scores[path >> 1] * (2 * (path & 1) - 1)).prod() for path in new]
    assert (len(chances), sum(chances)) == (WORDS, pytest.approx(1))


def test_the_gradient_of_nce_nears_that_of_softmax_as_k_grows():
    chances = np.random.default_rng(2).dirichlet(np.full(WORDS, 2))
    # Scores that are log probabilities, so that the partition function is 1, as NCE takes it.
    point = np.log(chances)[:, None].astype(np.float32), np.ones(1), 25
    exact = output_step("softmax", 0, *point)[0]
    gaps = [np.abs(output_step("nce", k, *point, 300)[0] - exact).sum() for k in (1, 10, 1000)]
    assert gaps[0] > gaps[1] > gaps[2]
    assert gaps[2] < 0.1 * np.abs(exact).sum()


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_is_as_short_as_huffmans(seed):
    counts = np.random.default_rng(seed).zipf(1.5, 200).clip(max=10**6)
    heap, cost = sorted(counts.tolist()), 0
    while len(heap) > 1:
        cost += (joined := heapq.heappop(heap) + heapq.heappop(heap))
        heapq.heappush(heap, joined)
    assert np.diff(huffman_paths(counts)[0]) @ counts == cost


def test_every_negative_follows_the_noise_distribution():
    counts = np.array([1000, 0, 300, 50, 50, 1])
    for column in (
        OutputLayer(padded(6, 8), "negative", counts, 3, 0.75).noise(200_000, np.uint64(7)).T
    ):
        shares = np.bincount(column, minlength=6) / len(column)
        np.testing.assert_allclose(shares, counts**0.75 / (counts**0.75).sum(), atol=0.004)
        assert shares[1] == 0


def planned_pairs(offsets, cuts, keep, shrink):
    """Pairs within a window of 4, in a corpus where each token is a word of its own."""
    ids, offsets, pairs = np.arange(len(keep), dtype=np.int32), np.array(offsets), []
    for start, end in pairwise(cuts):
        windows = kernels.sampling.Windows(*np.zeros((5, end - start + 9), np.int32))
        record = int(np.searchsorted(offsets, start, "right")) - 1
        span = kernels.sampling.sample_windows(
            ids, offsets, record, start, end, keep, 4, shrink, np.uint64(5), windows
        )
        pairs += [
            (windows.words[at], w)
            for at in range(*span)
            for w in windows.words[windows.lows[at] : windows.highs[at]]
        ]
    return pairs


def test_windows_stop_at_records_and_lose_nothing_between_jobs():
    offsets, half = [0, 0, 3, 4, 300, 300, 500], np.full(500, 1 << 31, np.uint32)
    whole = planned_pairs(offsets, [0, 500], half, False)
    assert planned_pairs(offsets, [0, 2, 7, 150, 151, 300, 499, 500], half, False) == whole
    kept, record = (
        sorted({centre for centre, _ in whole}),
        np.searchsorted(offsets, range(500), "right"),
    )
    assert 200 < len(kept) < 300
    assert whole == [
        (a, b)
        for i, a in enumerate(kept)
        for b in kept[max(0, i - 4) : i + 5]
        if record[a] == record[b]
    ]


def test_the_window_shrinks_so_that_near_words_count_for_more():
    pairs = np.array(
        planned_pairs([0, 20_000], [0, 20_000], keep_chances(np.ones(20_000), 0), True)
    )
    shares = np.bincount(np.abs(pairs[:, 0] - pairs[:, 1]))[1:] / 40_000
    np.testing.assert_allclose(shares, [1, 0.75, 0.5, 0.25], atol=0.015)


def test_subsampling_is_gensims():
    from gensim.models import Word2Vec

    counts, peer = np.array([50_000, 4000, 300, 20]), Word2Vec(sample=1e-3, min_count=1)
    peer.build_vocab_from_freq(dict(zip("abcd", counts.tolist(), strict=True)))
    np.testing.assert_allclose(
        keep_chances(counts, 1e-3), peer.wv.expandos["sample_int"], rtol=1e-6
    )
