"""Writing and running an ONNX graph. The onnx package would double a cold prediction's time."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from firth.core import limits, telemetry
from firth.core.errors import FirthError
from firth.pretrained.quantization import SAFE_PAIR

Input = str | int | float | list[int] | np.ndarray | np.generic  # a node's output, or a constant
Shape = Sequence[int | str]

TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int64": 7}
_MOST_BYTES = 2**31 - 2**20  # that one ONNX file can hold
_LARGE_BYTES = 1 << 16
_IR_VERSION, _OPSET = 8, 17


class Graph:
    """The numbers below are those of the fields in onnx.proto."""

    def __init__(self) -> None:
        self._parts = [_field(2, "firth")]
        self._domains = {"": _OPSET}
        self.weights: dict[str, np.ndarray] = {}  # the large constants, which a session takes apart
        self.largest_pair = 0  # of its 8-bit weights; see `quantization`

    def input(self, name: str, dtype: str, shape: Shape) -> str:
        self._parts.append(_field(11, _described(name, dtype, shape)))
        return name

    def output(self, name: str, value: str, shape: Shape) -> None:
        self._parts.append(_field(1, _field(1, value) + _field(2, name) + _field(4, "Identity")))
        self._parts.append(_field(12, _described(name, "float32", shape)))

    def __call__(self, operator: str, *inputs: Input, **attributes: float | list[int]) -> str:
        """Add a node, and name its output. An operator may start with its domain and a dot."""
        domain, _, operator = operator.rpartition(".")
        self._domains.setdefault(domain, 1)
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self._parts)}"
        node = [_field(1, name) for name in names]
        node += [_field(2, output), _field(4, operator), _field(7, domain)]
        node += [_field(5, _attribute(name, value)) for name, value in attributes.items()]
        self._parts.append(_field(1, b"".join(node)))
        return output

    def serialized(self, *, whole: bool = True) -> bytes:
        """Write it as an ONNX file; or unless `whole`, one that only names its `weights`."""
        if whole and (size := sum(array.nbytes for array in self.weights.values())) > _MOST_BYTES:
            raise FirthError(
                f"The model's weights take {limits.size_of(size)}, and an ONNX file holds 2 GB. "
                "Use it as a firth file, or choose a smaller base."
            )
        parts = [_tensor(name, array, whole) for name, array in self.weights.items()] + self._parts
        opsets = [_field(8, _field(1, name) + _field(2, n)) for name, n in self._domains.items()]
        head = _field(1, _IR_VERSION) + b"".join(opsets)
        return b"".join([head, _key(7, 2), _varint(sum(map(len, parts))), *parts])

    def _constant(self, value: Input) -> str:
        array = np.asarray(value, np.float32 if type(value) is float else None)
        name = f"constant_{len(self._parts)}_{len(self.weights)}"
        if array.nbytes > _LARGE_BYTES:
            self.weights[name] = array
        else:
            self._parts.append(_tensor(name, array, True))
        return name


def session_of(graph: Graph, *, careful: bool | None = None) -> Any:
    """Open a graph on one thread. A `careful` session is slower, and exact in 8 bits anywhere."""
    telemetry.turn_off()
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the program had imported it already
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if careful is None:
        careful = graph.largest_pair > 0 and _overflows(max(graph.largest_pair, SAFE_PAIR))
    if careful:
        options.add_session_config_entry("session.x64quantprecision", "1")
    slower = ["SkipLayerNormFusion", "BiasGeluFusion"]  # than their parts
    # Given apart, the weights are copied less often, and may be more than a graph can hold.
    arrays = list(map(np.ascontiguousarray, graph.weights.values()))
    values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, arrays))
    options.add_external_initializers(list(graph.weights), values)
    return onnxruntime.InferenceSession(
        graph.serialized(whole=False), options, ["CPUExecutionProvider"], disabled_optimizers=slower
    )


@cache
def _overflows(pair: int) -> bool:
    """Whether this processor's fastest product is wrong if neighbouring weights have this sum."""
    graph, left = Graph(), np.full((8, 64), 255, np.uint8)
    right = np.tile(np.array([[127], [min(pair - 127, 127)]], np.int8), (32, 64))
    product = graph("MatMulInteger", graph.input("left", "uint8", left.shape), right)
    graph.output("product", graph("Cast", product, to=TYPES["float32"]), left.shape)
    [sums] = session_of(graph, careful=False).run(None, {"left": left})
    return bool((sums != left.astype(int) @ right).any())


def _tensor(name: str, array: np.ndarray, whole: bool) -> bytes:
    head = [_field(1, size) for size in array.shape]
    head += [_field(2, TYPES[array.dtype.name]), _field(8, name)]
    elsewhere = _field(13, _field(1, "location") + _field(2, name)) + _field(14, 1)
    return _field(5, b"".join([*head, _field(9, array.tobytes()) if whole else elsewhere]))


def _described(name: str, dtype: str, shape: Shape) -> bytes:
    sizes = [_field(1, _field(2 if isinstance(size, str) else 1, size)) for size in shape]
    tensor = _field(1, TYPES[dtype]) + _field(2, b"".join(sizes))
    return _field(1, name) + _field(2, _field(1, tensor))


def _attribute(name: str, value: float | list[int]) -> bytes:
    if isinstance(value, list):
        return _field(1, name) + _field(20, 7) + b"".join(_field(8, item) for item in value)
    if isinstance(value, int):
        return _field(1, name) + _field(20, 2) + _field(3, value)
    return _field(1, name) + _field(20, 1) + _key(2, 5) + struct.pack("<f", value)


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _key(number, 0) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _key(number, 2) + _varint(len(data)) + data


def _key(number: int, wire_type: int) -> bytes:
    return _varint(number << 3 | wire_type)


def _varint(value: int) -> bytes:
    value, data = value % 2**64, bytearray()
    while value > 127:
        data.append(value & 127 | 128)
        value >>= 7
    return bytes(data) + bytes([value])
