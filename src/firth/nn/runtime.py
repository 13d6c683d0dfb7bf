"""Where a network runs, and how its weights pass between tensors and the model file."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from firth.core.errors import FirthError, flag
from firth.core.modelfile import checked, require
from firth.core.parallel import thread_count
from firth.nn import openmp

Weights = dict[str, np.ndarray]
Network = TypeVar("Network", bound=nn.Module)

MANY_UNITS = 100_000  # in a training, for bfloat16 to be worth its rounding
_MAPPED_BYTES = 1 << 20

# The thread count and cuDNN's flags belong to the whole process, and one call uses every core.
_SCORING = threading.RLock()


def device_named(name: str) -> torch.device:
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if name == "auto":
        # Apple's GPU is used only when asked for: networks this small gain little from it.
        name = "cuda" if present["cuda"] and torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if (device.index or 0) >= present.get(device.type, 1):
        raise FirthError(
            f"{flag('device', name)}: PyTorch {torch.__version__} finds no such device here. "
            f"Give {flag('device', 'cpu')}."
        )
    return device


def _thread_count(threads: int | None) -> int:
    """Threads that spin must leave a core to other programs, or they crawl beside a busy one."""
    if threads or openmp.idle_threads_sleep:
        return thread_count(threads)
    return max(1, thread_count(None) - 1)


@contextmanager
def _exact_cudnn() -> Iterator[None]:
    """Turn off TF32, with which a GPU's answers would vary by batch, and from a CPU's."""
    cudnn: Any = torch.backends.cudnn
    wanted: list[tuple[object, str, object]] = [
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
    ]
    if hasattr(cudnn, "conv"):  # the older flag raises once a program has set one of these
        wanted += [(cudnn.conv, "fp32_precision", "ieee"), (cudnn.rnn, "fp32_precision", "ieee")]
    else:
        wanted.append((cudnn, "allow_tf32", False))
    with ExitStack() as stack:
        for owner, name, value in wanted:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextmanager
def _running(device: torch.device, threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(_thread_count(threads))
    try:
        with _exact_cudnn() if device.type == "cuda" else nullcontext():
            yield
    except torch.OutOfMemoryError:
        raise FirthError(
            f"{device} is out of memory. Train with a lower {flag('batch_size')}, or give "
            f"{flag('device', 'cpu')}."
        ) from None
    except RuntimeError as error:
        if "can't allocate memory" in str(error):
            raise MemoryError from None
        if device.type == "mps" and re.search("not currently .* MPS", str(error)):
            raise _not_on_mps("an operation that this model needs") from None
        raise
    finally:
        torch.set_num_threads(before)


def moved(network: Network, device: torch.device) -> Network:
    """The network on a device that can run it."""
    for part in network.modules() if device.type == "mps" else ():
        if getattr(part, "proj_size", 0):
            raise _not_on_mps("an LSTM with a projection")
        if getattr(part, "uses_embedding_bag", False) and torch.__version__ < "2.10":
            raise _not_on_mps("embedding_bag, which came in 2.10")
    return network.to(device)


def _not_on_mps(what: str) -> FirthError:
    return FirthError(
        f"{flag('device', 'mps')}: on Apple's GPU, PyTorch {torch.__version__} cannot run {what}. "
        f"Give {flag('device', 'cpu')}."
    )


@contextmanager
def training(device: torch.device, threads: int | None, seed: int) -> Iterator[None]:
    """Seeded, and leaving the caller's random state as it was."""
    gpus = [device] if device.type == "cuda" else []
    with _running(device, threads), torch.random.fork_rng(gpus), torch.enable_grad():
        reseed(device, seed)
        yield


@contextmanager
def scoring(device: torch.device, threads: int | None) -> Iterator[None]:
    with _SCORING, _running(device, threads), torch.no_grad():
        yield


def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. A product then takes half the time."""
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def autocast(wanted: bool) -> AbstractContextManager[Any]:
    """Multiply in bfloat16 within the block, if that is wanted and the CPU can."""
    if wanted := wanted and has_bfloat16():
        # oneDNN would keep a thousand kernels, one for each shape, which takes gigabytes.
        for name in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
            os.environ.setdefault(name, "32")
    return torch.autocast("cpu", torch.bfloat16, enabled=wanted)


def reseed(device: torch.device, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def placed(batch: Any, device: torch.device) -> Any:
    """A named tuple of arrays, or of such tuples, as tensors."""
    if isinstance(batch, tuple):
        return type(batch)(*(placed(part, device) for part in batch))
    return None if batch is None else torch.from_numpy(batch).to(device)


def weights_of(network: nn.Module) -> Weights:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def _outline(build: Callable[[], nn.Module]) -> nn.Module:
    with torch.device("meta"):  # allocates nothing, whatever sizes are claimed
        return build()


def size_of(build: Callable[[], nn.Module]) -> int:
    return sum(weights.numel() for weights in _outline(build).parameters())


def rebuilt(build: Callable[[], nn.Module], weights: Weights, device: str = "cpu") -> Any:
    """A network around saved weights, if they are the ones that it needs."""
    network = _outline(build)
    wanted = network.state_dict()
    require(wanted.keys() == weights.keys(), "it has the weights of another network")
    for name, tensor in wanted.items():
        checked(weights[name], np.float32, *tensor.shape)
    # A product's last bits depend on its arrays' alignment, so only large ones stay in the file.
    tensors = {k: torch.from_numpy(v) for k, v in weights.items()}
    tensors |= {k: t.clone() for k, t in tensors.items() if t.nbytes < _MAPPED_BYTES}
    network.load_state_dict(tensors, assign=True)
    return moved(network, device_named(device)).eval()


def layers_of(network: nn.Module) -> dict[str, nn.Module]:
    """The parts that have weights of their own."""
    return {
        name: m for name, m in network.named_modules() if any(True for _ in m.parameters(False))
    }


def summary(network: nn.Module) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "kind": type(layer).__name__,
            "shape": list(next(layer.parameters(False)).shape),
            "parameters": sum(weights.numel() for weights in layer.parameters(False)),
        }
        for name, layer in layers_of(network).items()
    ]
