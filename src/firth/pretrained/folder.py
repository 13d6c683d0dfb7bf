"""What an encoder's folder holds, as sentence-transformers and transformers write it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from firth import nn
from firth.core.errors import FirthError, flag, listing, require_extra, warn
from firth.core.model import Facts
from firth.pretrained import bert
from firth.pretrained.hub import hushed
from firth.pretrained.pieces import Pieces

LONGEST = 512  # tokens in a window, whatever an encoder can read

_OLD_POOLING = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}


@dataclass(frozen=True)
class Pipeline:
    """What sentence-transformers does around the transformer."""

    path: Path  # of the transformer's own files
    pooling: str
    normalizes: bool
    plain: bool  # whether that is all
    prompt: str

    @classmethod
    def read(cls, folder: Path) -> Self:
        listed = json.loads(path.read_bytes()) if (path := folder / "modules.json").exists() else []
        paths = {module["type"].rpartition(".")[2]: folder / module["path"] for module in listed}
        if any(not path.resolve().is_relative_to(folder.resolve()) for path in paths.values()):
            raise ValueError("modules.json names a folder outside it")
        if "Pooling" in paths and not (paths["Pooling"] / "config.json").is_file():
            raise ValueError("its pooling settings are missing")
        pooler = _settings(paths["Pooling"] / "config.json") if "Pooling" in paths else {}
        modes = [_OLD_POOLING.get(k, k) for k, v in pooler.items() if "mode_" in k and v]
        pooling = "+".join(np.atleast_1d(pooler.get("pooling_mode") or modes or "mean"))
        plain = paths.keys() <= {"Transformer", "Pooling", "Normalize"}
        plain &= pooling in ("mean", "cls") and pooler.get("include_prompt", True)
        own = _settings(folder / "config_sentence_transformers.json")
        prompt = own.get("prompts", {}).get(own.get("default_prompt_name")) or ""
        pooling = "cls" if pooling == "cls" else "mean"
        return cls(paths.get("Transformer", folder), pooling, "Normalize" in paths, plain, prompt)


class Contents(NamedTuple):
    config: Facts
    weights: dict[str, np.ndarray]
    pieces: Pieces


def read_transformer(folder: Path, name: str, prompt: str) -> Contents:
    """Without PyTorch, if it is a BERT in the usual files."""
    config, settings = (
        _settings(folder / "config.json"),
        _settings(folder / "tokenizer_config.json"),
    )
    if not config:
        raise ValueError("it has no config.json")
    usual = all((folder / file).is_file() for file in ("model.safetensors", "tokenizer.json"))
    if usual and bert.is_bert(config) and not _has_bfloat16(folder / "model.safetensors"):
        weights = _bert_weights(safetensors.numpy.load_file(folder / "model.safetensors"))
        definition = (folder / "tokenizer.json").read_text(encoding="utf-8")
    else:
        require_extra("pretrained", f"The encoder {name}")
        with hushed():
            model, missing = nn.transformer.opened(folder)
            check_weights(name, missing)
            config, weights, tokenizer = nn.transformer.parts(model, folder)
        definition = tokenizer.backend_tokenizer.to_str()
    if bert.is_bert(config):
        shapes = bert.shapes(config)
        check_weights(
            name, [k for k in shapes if k not in weights or weights[k].shape != shapes[k]]
        )
        weights = {key: weights[key].astype(np.float32, copy=False) for key in shapes}
    own = _settings(folder / "sentence_bert_config.json")
    longest = min(
        own.get("max_seq_length") or settings.get("model_max_length") or LONGEST,
        config.get("max_position_embeddings", LONGEST) - bert.first_position(config),
        LONGEST,
    )
    pieces = Pieces.of(definition, int(longest), prompt, lowercase=own.get("do_lower_case", False))
    check_vocabulary(name, pieces, config["vocab_size"])
    return Contents(config, weights, pieces)


def check_weights(name: str, wrong: list[str]) -> None:
    if wrong:
        raise FirthError(
            f"The weights of {name} do not match its config.json: {listing(wrong, 2)} would be "
            "random. Get a whole copy, or choose another encoder."
        )


def check_vocabulary(name: str, pieces: Pieces, rows: int) -> None:
    """With no vocabulary to read, transformers makes one of the special tokens alone."""
    size, special = pieces.tokenizer.get_vocab_size(), pieces.tokenizer.get_added_tokens_decoder()
    if size <= len(special) or pieces.tokenizer.get_vocab_size(False) > rows:
        raise FirthError(
            f"The tokenizer of {name} has {size:,} pieces, and its weights are for {rows:,}. Get a "
            "whole copy, or choose another encoder."
        )


def advise_prompt(name: str, given: str | None, own: str) -> None:
    """The E5 models need one, and say so only in their README."""
    if given is None and not own and "e5" in Path(name).name.lower().split("-"):
        warn(
            f"{name} was trained with a prompt. For better vectors, give "
            f"{flag('prompt', 'query: ')}."
        )


def _settings(path: Path) -> Facts:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _has_bfloat16(path: Path) -> bool:
    with safetensors.safe_open(path, "np") as file:
        return any(file.get_slice(key).get_dtype() == "BF16" for key in file.keys())  # noqa: SIM118


def _bert_weights(saved: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A checkpoint with a head has the encoder under a prefix, and an old one has other names."""
    prefix = next((key.removesuffix(bert.TABLE) for key in saved if key.endswith(bert.TABLE)), "")
    return {
        key.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): array
        for key, array in saved.items()
    }
