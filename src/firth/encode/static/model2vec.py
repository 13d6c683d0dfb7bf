"""Tables that model2vec or sentence-transformers saved."""

import numpy as np
import safetensors.numpy

from firth.encode.static.lookup import Lookup
from firth.encode.static.model import StaticEncoder
from firth.pretrained.folder import read_settings
from firth.pretrained.hub import locate, names_encoder, opening
from firth.pretrained.pieces import Pieces
from firth.text.tokenizer import Tokenizer
from firth.text.vocabulary import Vocabulary


def read_static(name: str) -> StaticEncoder | None:
    """Read a table from a folder or the hub; or return None, if that holds anything else."""
    if not names_encoder(name):
        return None
    folder = locate(name, checked=False)[2]
    with opening(name):
        config, listed = (read_settings(folder / file) for file in ("config.json", "modules.json"))
        modules = {module["type"].rpartition(".")[2]: module["path"] for module in listed or ()}
        if modules.keys() - {"Normalize"} != {"StaticEmbedding"} and (
            config.get("model_type") != "model2vec"
        ):
            return None
        inside = folder / modules.get("StaticEmbedding", ".")
        if not inside.resolve().is_relative_to(folder.resolve()):
            raise ValueError("modules.json names a folder outside it")
        arrays = safetensors.numpy.load_file(inside / "model.safetensors")
        pieces = Pieces.of((inside / "tokenizer.json").read_text(encoding="utf-8"), 512, "")
        matrix = arrays["embeddings" if "embeddings" in arrays else "embedding.weight"]
        matrix = matrix[arrays.get("mapping", slice(None))].astype(np.float32)
        matrix *= arrays.get("weights", np.ones(1))[:, None]
        if len(matrix) != pieces.tokenizer.get_vocab_size():
            raise ValueError("its tokenizer and its table differ in size")
        rows = np.arange(len(matrix), dtype=np.int32)
        if pieces.unknown is not None:
            rows[pieces.unknown] = -1
        # model2vec cuts a text, and sentence-transformers reads all of it.
        longest = config.get("max_length", 512) if config.get("model_type") == "model2vec" else None
        lookup = Lookup(pieces, rows, Vocabulary.of([], False), Tokenizer(), longest)
        normalizes = "Normalize" in modules or bool(config.get("normalize"))
        return StaticEncoder._of(lookup, matrix[: len(lookup)], name, normalizes=normalizes)
