"""What can be saved, what can encode, and the base class of every model."""

import copy
import functools
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from firth.core import display, frames, modelfile, output
from firth.core.errors import FirthError, a_or_an, flag, listing, quote
from firth.core.modelfile import State
from firth.core.options import Facts, Option, Options, option, options_of, refuse_idle

if TYPE_CHECKING:
    import numpy as np
    from sklearn.utils import Tags
    from sklearn.utils.metadata_routing import MetadataRequest

Matrix = Any  # a NumPy array or a SciPy sparse matrix, which has no types
Roles = dict[str, str]  # the column that has each role, such as `text`, and how files were read


class Component(ABC):
    """Something that a model file can hold, by itself or inside another component."""

    kind: ClassVar[str]  # its name in the catalog and in files
    _loaded_from: str | None = None  # a file's name
    _origin: tuple[Path, object] | None = None  # that file, and its stamp when it was read
    _updated = False  # whether this has been added to since, as an index can be
    _roles: Roles = {}  # noqa: RUF012 (it is replaced, never changed)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one file, which `firth.load` opens. An old model is replaced only by a whole one.

        Any other file is refused, and so is saving an update over someone else's newer one, unless
        `overwrite` is set.
        """
        target = Path(path).resolve()
        with output.overwriting(overwrite):
            if not (self._updated and self._origin and self._origin[0] == target):
                modelfile.write(path, self)
                return
            with output.locked(path):
                if output.stamp_of(target) not in (self._origin[1], None) and not overwrite:
                    raise FirthError(
                        f"{path} has been changed since this was loaded from it, and that change "
                        "would be lost. Load it again, and repeat the update."
                    )
                modelfile.write(path, self)
                self._origin = target, output.stamp_of(target)

    @abstractmethod
    def describe(self) -> Facts:
        """What it holds, as plain values."""

    def __repr__(self) -> str:
        return f"<firth {self.kind}>"

    def _repr_html_(self) -> str:
        """Show the plain facts in a notebook."""
        if not getattr(self, "_fitted", True):
            return display.table(f"{self!r}, not yet trained", [])
        facts = self.describe()
        held_out = facts.get("held_out")
        scores = held_out.items() if isinstance(held_out, dict) else ()
        rows = [*facts.items(), *((f"held-out {name}", value) for name, value in scores)]
        plain = (
            row for row in rows if isinstance(row[1], str | int | float) or row[0] == "classes"
        )
        return display.table(repr(self), ((name.replace("_", " "), x) for name, x in plain))

    def _titled(self) -> Facts:
        """Describe the component, and add the title that a page gives it."""
        name = (
            f"{self._loaded_from} ({self.kind})" if self._loaded_from else f"The {self.kind} model"
        )
        return self.describe() | {"title": name}

    def _on(self, threads: int | None, device: str | None = None) -> Self:
        """A copy that runs there. Training the original again does not change it."""
        if device not in (None, "auto", "cpu"):
            raise FirthError(f"{flag('device', device)}: this runs on the CPU only. Leave it out.")
        return copy.copy(self)

    @classmethod
    def _wanted(cls) -> str:
        return (
            f"{a_or_an(cls.kind)} model" if hasattr(cls, "kind") else a_or_an(cls.__name__.lower())
        )

    def _unsuited(self, wanted: str, path: object = None) -> FirthError:
        held = "vectors" if self.kind == "vectors" else self._wanted()
        fault = (
            f"{path} holds {held}, and this needs {wanted}"
            if path
            else f"This needs {wanted}, not {held}"
        )
        return FirthError(f"{fault}. See `firth models`.")

    @abstractmethod
    def _pack(self) -> State:
        """Return the component's state, as JSON values, arrays and other components."""

    @classmethod
    @abstractmethod
    def _unpack(cls, state: State) -> Self:
        """The inverse of `_pack`. It must check every shape and index that a kernel will trust."""


class Encoder(Component):
    """Texts to a matrix. Any encoder can add its columns to a classifier's features."""

    _described: ClassVar[str] = "vectors or a trained encoder, such as firth.load(path) returns"

    @abstractmethod
    def encode(self, texts: Iterable[str]) -> Matrix:
        """Return a row for each text, in a NumPy array or a SciPy sparse matrix."""

    def transform(self, texts: Iterable[str]) -> Matrix:
        """This is `encode`, under scikit-learn's name."""
        return self.encode(texts)

    def _for_role(self, role: Any) -> Self:
        """Return one for a search's "query" or "document", to which some give different prompts."""
        return self

    def _bundled(self) -> Self:
        """Return a form of this encoder that a file holds whole, as it does a trained one."""
        return self


class FixedEncoder(Encoder):
    """An encoder that comes trained, and is a step of a scikit-learn pipeline as it is."""

    def fit(self, texts: object = None, y: object = None) -> Self:
        """Does nothing, since there is nothing left to learn."""
        return self

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return {}

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> "Tags":
        return _tags(self)


class WordEncoder(Encoder):
    """An encoder that also has vectors for each word, which networks and taggers can read."""

    @property
    @abstractmethod
    def _shape(self) -> tuple[int, int]:
        """How many layers of vectors a word has, and their length."""

    @abstractmethod
    def _layers(self, sentences: Sequence[Sequence[str]]) -> "np.ndarray":
        """A float32 array of all the sentences' words, in order, by `_shape`."""


class Placed:
    """Keeps a network for each device that it has run on. Copies share those; a pickle has none."""

    _placed: dict[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_placed": {}}

    def __copy__(self) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        return view


def word_encoder(encoder: Encoder | None) -> WordEncoder | None:
    """The same, for a model that reads each word."""
    if not isinstance(encoder, WordEncoder | None):
        raise FirthError(
            f"This model reads a vector for each word in its context, which {encoder.kind} does "
            f"not give. Word vectors go in {flag('vectors')}."
        )
    return encoder


def encoder_facts(encoder: Encoder | None) -> Facts:
    """What a model says of the encoder inside it."""
    if encoder is None:
        return {}
    facts = encoder.describe() | {"model": encoder.kind}
    return {
        "encoder": {
            k: facts[k] for k in ("model", "dim", "name", "revision", "bundled") if k in facts
        }
    }


class Model(Options, Component):
    """A keyword-only dataclass of options, plus `fit` and what `fit` learns."""

    seed: int = option(0, "Seed of every random choice.", least=0)
    threads: int | None = option(
        None, "Threads to use; all cores if not set.", least=1, most=1024, saved=False
    )

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "fit" in vars(cls):
            cls.fit = _checked_fit(cls.fit)  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        self._fitted = False
        self._check_options()

    def __repr__(self) -> str:
        changed = [
            f"{name}={getattr(self, name)!r}"
            for name, spec in self._options().items()
            if getattr(self, name) != spec.default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    if TYPE_CHECKING:

        def fit(self, *data: Any, **how: Any) -> Self:
            """Train on a path or a `Dataset`, or on the same data as Python values."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options by name. With `deep`, add those of a model that this one will train.

        They are named as in scikit-learn: `learner__c`.
        """
        own = {name: getattr(self, name) for name in self._options()}
        models = {k: x for k, x in own.items() if deep and isinstance(x, Model) and not x._fitted}
        return own | {
            f"{name}__{k}": v for name, x in models.items() for k, v in x.get_params().items()
        }

    def set_params(self, **params: Any) -> Self:
        """Change options. They take effect at the next `fit`."""
        known = self._options()
        for key, value in sorted(params.items(), key=lambda item: "__" in item[0]):
            name, _, inner = key.partition("__")
            if inner and isinstance(model := getattr(self, name, None), Model):
                # A copy, since clones of this model share the one that they were given.
                setattr(self, name, model._with().set_params(**{inner: value}))
                continue
            if key not in known:
                raise FirthError(
                    f"{self.kind} has no option {quote(key)}; it has {listing(known, 30)}."
                )
            setattr(self, name, known[name].check(value, self.kind))
        return self

    def describe(self) -> Facts:
        self._require_fitted()
        return {"model": self.kind, "options": dict(self._trained)}

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's own clone would strip an encoder option of its training.
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> "Tags":
        return _tags(self)

    def get_metadata_routing(self) -> "MetadataRequest":
        """Tell scikit-learn which weights and groups `fit` and `score` can use."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)  # a pipeline always offers it
        for name in inspect.signature(self.fit).parameters.keys() & {"sample_weight", "groups"}:
            request.fit.add_request(param=name, alias=True)
        return request

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted

    @classmethod
    def _options(cls) -> dict[str, Option]:
        return options_of(cls)

    @classmethod
    def _resumes(cls) -> bool:
        """Say whether `fit` can keep a checkpoint, and resume from it."""
        return "resume" in inspect.signature(cls.fit).parameters

    def _check_options(self) -> None:
        """Subclasses add the rules that span several options."""
        self.set_params(**self.get_params(deep=False))

    def _begin_fit(self) -> None:
        self._check_options()
        self._fitted, self._loaded_from = False, None

    def _end_fit(self, **resolved: Any) -> Self:
        """Record the options as trained, with what `fit` chose for those left open."""
        saved = {name: getattr(self, name) for name, spec in self._options().items() if spec.saved}
        self._trained = saved | resolved
        self._fitted = True
        return self

    def _as_trained(self) -> Self:
        """Return this model with the options it was trained with, whatever has been set since.

        Kernels trust that options such as `window` match the arrays, so use goes through here.
        """
        self._require_fitted()
        if all(getattr(self, name) == value for name, value in self._trained.items()):
            return self
        return self._with(**self._trained)

    def _with(self, **options: Any) -> Self:
        """A view of this model with other options, which shares what it has learned."""
        view = copy.copy(self)
        vars(view).update(options)
        return view

    def _on(self, threads: int | None, device: str | None = None) -> Self:
        if "device" not in self._options():
            return super()._on(threads, device).set_params(threads=threads or self.threads)
        placed = {"threads": threads or self.threads, "device": device or vars(self)["device"]}
        return self._with().set_params(**placed)

    def _require_fitted(self) -> None:
        if not self._fitted:
            raise FirthError(f"This {type(self).__name__} is not trained yet; call fit first.")

    def _require_learned(self, name: str) -> None:
        """Raise `AttributeError` if the model is untrained, so that `hasattr` can ask."""
        if not self._fitted:
            raise AttributeError(f"{name} is not known until the model is trained; call fit.")

    def _pack(self) -> State:
        state = self._as_trained()._state()
        return {"options": self._trained, **state} | ({"roles": self._roles} if self._roles else {})

    @classmethod
    def _unpack(cls, state: State) -> Self:
        model = cls(**state["options"])
        model._roles = {role: str(name) for role, name in state.get("roles", {}).items()}
        model._restore(state)
        return model._end_fit()

    @abstractmethod
    def _state(self) -> State:
        """What `fit` learned."""

    @abstractmethod
    def _restore(self, state: State) -> None:
        """The inverse of `_state`."""


def _checked_fit(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a model's `fit` take a frame's columns by name, keep the roles that its data states,
    and refuse idle options.

    The constructor cannot refuse those, since a saved file may have such options and must open.
    """

    @functools.wraps(fit)
    def wrapped(model: Model, *arguments: Any, **keywords: Any) -> Any:
        refuse_idle(model)
        before, parameters = model._roles, inspect.signature(fit).parameters
        named = {x: keywords.pop(x) for x in frames.ROLES if x in keywords and x not in parameters}
        if named:
            columns, more = frames.fit_arguments(next(iter(arguments), None), named, parameters)
            arguments, keywords = (*columns, *arguments[1:]), keywords | more
        fitted = fit(model, *arguments, **keywords)
        data = next(iter((*arguments, *keywords.values())), None)
        stated = {role: name for role, name in named.items() if isinstance(name, str)}
        stated = stated or getattr(data, "_roles", {})
        found = {} if model._roles is before else model._roles  # by `fit` itself
        model._roles, model._origin = stated | found, None
        return fitted

    return wrapped


def _tags(estimator: Component) -> "Tags":
    from sklearn.utils import (
        ClassifierTags,
        InputTags,
        RegressorTags,
        Tags,
        TargetTags,
        TransformerTags,
    )

    classifies = hasattr(type(estimator), "classes_")
    regresses = hasattr(estimator, "predict_interval")
    return Tags(
        estimator_type="classifier" if classifies else "regressor" if regresses else None,
        target_tags=TargetTags(required=classifies or regresses),
        regressor_tags=RegressorTags() if regresses else None,
        classifier_tags=ClassifierTags(multi_label=True) if classifies else None,
        transformer_tags=TransformerTags() if isinstance(estimator, Encoder) else None,
        input_tags=InputTags(two_d_array=False, string=True),
    )
