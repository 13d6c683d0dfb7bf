"""A transformer's tokenizer, from the files in its folder, as transformers would make it."""

import json
from pathlib import Path

from firth.core.model import Facts

_WORDPIECE_FAMILIES = "bert", "distilbert", "electra"
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def read_definition(folder: Path, settings: Facts, family: str) -> str | None:
    """Return what tokenizer.json holds or would; or None, if only transformers can make that."""
    if (folder / "tokenizer.json").is_file():
        definition = json.loads((folder / "tokenizer.json").read_bytes())
    elif definition := _older(folder, settings, family):
        definition = json.loads(definition)
    else:
        return None
    # transformers lets these settings overrule the definition.
    if (normalizer := definition["normalizer"]) and normalizer["type"] == "BertNormalizer":
        normalizer |= {own: settings[key] for key, own in _BERT_SETTINGS.items() if key in settings}
    return json.dumps(definition)


def _older(folder: Path, settings: Facts, family: str) -> str | None:
    """Build a definition from the vocabulary files that came before tokenizer.json."""
    from tokenizers import implementations, processors

    kind = settings.get("tokenizer_class") or family
    if kind.removesuffix("Fast").removesuffix("Tokenizer").lower() in _WORDPIECE_FAMILIES:
        if (vocabulary := folder / "vocab.txt").is_file():
            return implementations.BertWordPieceTokenizer(str(vocabulary)).to_str()
    elif kind.lower().startswith("roberta") and (merges := folder / "merges.txt").is_file():
        spaced = settings.get("add_prefix_space", False)
        own = implementations.ByteLevelBPETokenizer(str(folder / "vocab.json"), str(merges), spaced)
        own.add_special_tokens(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
        end, start = ((token, own.token_to_id(token) or 0) for token in ("</s>", "<s>"))
        own.post_processor = processors.RobertaProcessing(end, start, add_prefix_space=spaced)
        return own.to_str()
    return None
