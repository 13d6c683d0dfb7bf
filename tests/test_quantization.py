"""8-bit products are exact on this processor, whichever way their weights were rounded."""

import numpy as np
import pytest

from firth.pretrained.graph import TYPES, Graph, session_of
from firth.pretrained.quantization import SAFE_PAIR, largest_pair, rounded


def test_neighbours_sum_to_a_safe_number_at_little_cost():
    matrix = np.random.default_rng(0).normal(size=(300, 385)).astype(np.float32)
    (small, scales), (plain, least) = (rounded(matrix, multiplied=x) for x in (True, False))
    assert largest_pair(small) <= SAFE_PAIR < largest_pair(plain)
    assert (np.abs(small * scales[:, None] - matrix) <= 0.501 * scales[:, None]).all()
    assert np.log2(scales / least).mean() < 0.5


@pytest.mark.parametrize("multiplied", [True, False])
@pytest.mark.parametrize("rows", [1, 9])
def test_the_largest_products_are_exact(multiplied, rows):
    pytest.importorskip("onnxruntime")
    matrix = np.random.default_rng(0).uniform(-0.2, 1, (48, 800)).astype(np.float32)
    small, left = rounded(matrix, multiplied=multiplied)[0], np.full((rows, 800), 255, np.uint8)
    graph = Graph()
    graph.largest_pair = largest_pair(small)
    product = graph("MatMulInteger", graph.input("left", "uint8", left.shape), small.T)
    graph.output("product", graph("Cast", product, to=TYPES["float32"]), (rows, 48))
    [sums] = session_of(graph).run(None, {"left": left})
    assert np.array_equal(sums, left.astype(int) @ small.T)
