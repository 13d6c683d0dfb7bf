"""What sentence-transformers does around a transformer, all of which is part of the encoder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from firth.core.errors import FirthError, listing
from firth.core.model import Facts
from firth.core.modelfile import State
from firth.pretrained.folder import read_settings, read_weights, task_of
from firth.pretrained.pooling import ACTIVATIONS, MODES, Pooling, Step

Role = Literal["text", "query", "document"]

_OLD_MODES = "cls_token max_tokens mean_tokens mean_sqrt_len_tokens weightedmean_tokens lasttoken"
_PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"]}
# The E5 models were trained with these, and say so only in their README.
E5_PROMPTS = {"text": "query: ", "query": "query: ", "document": "passage: "}


@dataclass(frozen=True)
class Pipeline:
    pooling: Pooling = field(default_factory=Pooling)
    normalizes: bool = False  # last of all
    prompts: dict[str, str] = field(default_factory=dict)  # by role
    pools_prompt: bool = True

    def prompt(self, role: Role) -> str:
        return self.prompts.get(role, self.prompts.get("text", ""))

    def state(self) -> State:
        return vars(self) | {"pooling": self.pooling.state()}

    @classmethod
    def restore(cls, state: State) -> Self:
        prompts = {str(role): str(prompt) for role, prompt in state["prompts"].items()}
        pooling = Pooling.restore(state["pooling"])
        return cls(pooling, bool(state["normalizes"]), prompts, bool(state["pools_prompt"]))


@dataclass(frozen=True)
class Modules:
    """What an encoder's folder says that the encoder is made of."""

    path: Path  # of the transformer's own files
    pipeline: Pipeline
    unknown: list[str]  # parts that only sentence-transformers can run

    @classmethod
    def read(cls, folder: Path, name: str) -> Self:
        listed = read_settings(folder / "modules.json")
        modules = [(m["type"].rpartition(".")[2], folder / m["path"]) for m in listed]
        if any(not path.resolve().is_relative_to(folder.resolve()) for _, path in modules):
            raise ValueError("modules.json names a folder outside it")
        path = dict(modules).get("Transformer", folder)
        if "Pooling" not in dict(modules) and (
            task := task_of(read_settings(path / "config.json"))
        ):
            _refuse(name, task)
        modes, steps, unknown, pools_prompt = Pooling().modes, [], [], True
        for kind, own in modules:
            settings = read_settings(own / "config.json")
            if kind == "Pooling":
                modes, pools_prompt = _modes(settings), settings.get("include_prompt", True)
            elif kind == "Normalize":
                steps.append(Step("normalize"))
            elif kind == "LayerNorm":
                steps.append(Step.weighted("layer-norm", read_weights(own, name), "norm", 1e-5))
            elif kind == "Dense" and (activation := _activation(settings)):
                steps.append(Step.weighted("linear", read_weights(own, name), "linear"))
                steps += [Step(activation)] * (activation != "identity")
            elif kind not in ("Transformer", "Dropout"):
                unknown.append(kind)
        normalizes = bool(steps) and steps[-1].operation == "normalize"
        pooling = Pooling(modes, tuple(steps[: len(steps) - normalizes]))
        return cls(
            path, Pipeline(pooling, normalizes, _prompts(folder, name), pools_prompt), unknown
        )

    def require_known(self, name: str) -> None:
        if self.unknown:
            raise FirthError(
                f"{name} has a {listing(self.unknown)} module, which firth cannot train or save. "
                "Choose another encoder."
            )


def _modes(settings: Facts) -> tuple[str, ...]:
    old = [
        mode
        for mode, key in zip(MODES, _OLD_MODES.split(), strict=True)
        if settings.get(f"pooling_mode_{key}")
    ]
    modes = settings.get("pooling_mode") or old
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if not modes or {*modes} - {*MODES}:
        raise ValueError("its pooling settings are missing or unknown")
    return modes


def _activation(settings: Facts) -> str | None:
    """Name what follows a plain dense layer; or None, if it is any other kind."""
    name = settings.get("activation_function", "Tanh").rpartition(".")[2].lower()
    plain = settings.get("module_input_name", "sentence_embedding") == "sentence_embedding"
    known = plain and not settings.get("use_residual") and name in (*ACTIVATIONS, "identity")
    return name if known else None


def _prompts(folder: Path, name: str) -> dict[str, str]:
    settings = read_settings(folder / "config_sentence_transformers.json")
    own = {key: prompt for key, prompt in (settings.get("prompts") or {}).items() if prompt}
    if not own:
        words = Path(name).name.lower().split("-")
        return dict(E5_PROMPTS) if "e5" in words and "instruct" not in words else {}
    names = _PROMPT_NAMES | {"text": [settings.get("default_prompt_name", "")]}
    return {role: own[key] for role, keys in names.items() for key in keys[::-1] if key in own}


def _refuse(name: str, task: str) -> None:
    purpose = {
        "sequence": "a classifier or a cross-encoder, which scores a text or a pair",
        "token": "a tagger",
        "span": "a reader, which finds answers in a text",
    }[task]
    raise FirthError(
        f"{name} is {purpose}, and its vectors would mean little. Use it as a model, as in "
        f"`firth predict {name} TEXTS`, or to rerank a search; and choose another encoder."
    )
