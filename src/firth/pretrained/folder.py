"""A transformer's settings, weights and tokenizer, as transformers writes them to a folder."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors

from firth import nn
from firth.core.errors import FirthError, listing, require_extra
from firth.core.model import Facts
from firth.pretrained.bert import Bert, first_position
from firth.pretrained.hub import silenced
from firth.pretrained.modernbert import ModernBert
from firth.pretrained.network import Network
from firth.pretrained.pieces import Pieces
from firth.pretrained.wordpieces import read_definition

Task = Literal["sequence", "token", "span"]

LONGEST = 512  # tokens in a window, whatever an encoder can read

_TASKS: dict[str, Task] = {
    "ForSequenceClassification": "sequence",
    "ForTokenClassification": "token",
    "ForQuestionAnswering": "span",
}
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Contents(NamedTuple):
    config: Facts
    weights: dict[str, np.ndarray]
    pieces: Pieces


def network_for(config: Facts) -> type[Network] | None:
    """Find the graph that runs such a transformer without PyTorch, if there is one."""
    return next((family for family in (Bert, ModernBert) if family.computes(config)), None)


def task_of(config: Facts) -> Task | None:
    """Tell what a model's head is for, if it has one."""
    names = config.get("architectures") or ()
    return next((task for end, task in _TASKS.items() for x in names if x.endswith(end)), None)


def read_settings(path: Path) -> Any:
    """Read a JSON file. One that is absent holds no settings."""
    return json.loads(path.read_bytes()) if path.is_file() else {}


def read_weights(folder: Path, name: str) -> dict[str, np.ndarray]:
    """Read all of a folder's weights, as floats. Only an older kind of file needs PyTorch."""
    if paths := safetensors_in(folder):
        return {key: array for path in paths for key, array in _floats_in(path).items()}
    require_extra("pretrained", f"The encoder {name}, which has no safetensors file,")
    return nn.transformer.tensors_in(folder / "pytorch_model.bin")


def safetensors_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("model.safetensors")) or sorted(folder.glob("model-*.safetensors"))


def read_transformer(
    folder: Path, name: str, prompt: str, saved: dict[str, np.ndarray] | None = None
) -> Contents:
    """Read the transformer without any head. `saved` is the folder's weights, if already read."""
    config = read_settings(folder / "config.json")
    settings = read_settings(folder / "tokenizer_config.json")
    if not config:
        raise ValueError("it has no config.json")
    network = network_for(config)
    if network and (definition := read_definition(folder, settings, config["model_type"])):
        weights = _body(saved or read_weights(folder, name), network.table)
    else:
        require_extra("pretrained", f"The architecture of {name}")
        with silenced():
            model, missing = nn.transformer.opened(folder)
            check_weights(name, missing)
            config, weights, tokenizer = nn.transformer.parts(model, folder)
        definition = tokenizer.backend_tokenizer.to_str()
    if network:
        shapes = network.shapes(config)
        wrong = [key for key in shapes if key not in weights or weights[key].shape != shapes[key]]
        check_weights(name, wrong)
        weights = {key: weights[key] for key in shapes}
    # Early versions of sentence-transformers named this file for the family.
    own = read_settings(min(folder.glob("sentence_*_config.json"), default=folder))
    longest = min(
        own.get("max_seq_length") or settings.get("model_max_length") or LONGEST,
        config.get("max_position_embeddings", LONGEST) - first_position(config),
        LONGEST,
    )
    pieces = Pieces.of(definition, int(longest), prompt, lowercase=own.get("do_lower_case", False))
    check_vocabulary(name, pieces, config["vocab_size"])
    return Contents({k: v for k, v in config.items() if not k.startswith("_")}, weights, pieces)


def check_weights(name: str, wrong: list[str]) -> None:
    if wrong:
        raise FirthError(
            f"The weights of {name} do not match its config.json: {listing(wrong, 2)} would be "
            "random. Get a whole copy, or choose another model."
        )


def check_vocabulary(name: str, pieces: Pieces, rows: int) -> None:
    """Refuse a tokenizer of special tokens alone, as transformers makes where it finds none."""
    size, special = pieces.tokenizer.get_vocab_size(), pieces.tokenizer.get_added_tokens_decoder()
    if size <= len(special) or pieces.tokenizer.get_vocab_size(False) > rows:
        raise FirthError(
            f"The tokenizer of {name} has {size:,} pieces, and its weights are for {rows:,}. Get a "
            "whole copy, or choose another model."
        )


def _floats_in(path: Path) -> dict[str, np.ndarray]:
    """Read a safetensors file's floats. Its library has no bfloat16 for NumPy."""
    with safetensors.safe_open(path, "np") as file:
        kinds = {key: file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
        if "BF16" not in kinds.values():
            keys = [key for key in kinds if kinds[key] in _DTYPES]
            return {key: file.get_tensor(key).astype(np.float32, copy=False) for key in keys}
    arrays = {}
    for key, tensor in safetensors.deserialize(path.read_bytes()):
        if dtype := _DTYPES.get(kinds[key]):
            array = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
            if kinds[key] == "BF16":  # the upper half of a float32
                array = (array.astype(np.uint32) << 16).view(np.float32)
            arrays[key] = array.astype(np.float32)
    return arrays


def _body(saved: dict[str, np.ndarray], table: str) -> dict[str, np.ndarray]:
    """A checkpoint with a head has the encoder under a prefix, and an old one has other names."""
    prefix = next((key.removesuffix(table) for key in saved if key.endswith(table)), "")
    return {
        key.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): array
        for key, array in saved.items()
    }
