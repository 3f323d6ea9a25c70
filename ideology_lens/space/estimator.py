"""`il.PerspectiveSpace`, a scikit-learn classifier of texts that also places them in a space."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..core.arguments import as_texts, check_choice, check_count
from ..core.devices import as_device
from ..core.files import PathLike
from ..core.result import described
from .encoder import DEFAULT_ENCODER, Encoder, EncoderName, as_names, load_encoder
from .evaluation import SpaceEvaluation, evaluate
from .fitted import Fitted, digests_of, join
from .geometry import fit_geometry
from .head import Codes, Embeddings, label_means
from .labels import as_labels, find_classes, pair_targets, respelled, to_codes
from .recipes import Trained, head_alone, with_adapters, with_copy
from .saved import load_fitted, save_fitted
from .siamese import contrastive_loss, cosine_loss, fine_tune
from .topic import is_far
from .tuning import tune

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Texts = str | Iterable[str]
PAPER_RECIPES = ("cosine", "contrastive")
RECIPES = ("adapters", "linear", *PAPER_RECIPES)


class PerspectiveSpace(ClassifierMixin, BaseEstimator):
    """A space in which texts of one perspective lie close together, learnt from labelled examples.

    Args:
        encoder: The name or folder of any model that sentence-transformers loads; `(name, n)` for its first
            n layers; or a list of those, whose embeddings are joined. The first should be a sentence
            encoder: it judges what is off topic. By default all-mpnet-base-v2 and an inference model.
        recipe: `"linear"` learns a linear map on top of the encoders. `"adapters"` also fine-tunes the last
            encoder's upper layers, if held-out texts gain by it. `"cosine"` and `"contrastive"` are
            the paper's two losses, which fine-tune the first encoder on pairs of texts and use no other.
        plane: `"labels"` gives each label a corner and places a text by its probabilities, so that `x` is its
            position. `"pca"` is the paper's plane, and the default of the paper's recipes.
        epochs: Passes over the texts. By default 3 for adapters, and 4 for the paper's recipes.
        learning_rate: The peak rate of AdamW. By default 1e-3 for adapters, and 2e-5 for the paper's recipes.
        margin: How far apart `"contrastive"` pushes unlike texts. Embeddings have length 1.
        seed: Fixes every random choice. The global generators are left as they were.
        device: Where the encoder runs. By default this process's GPU, if there is one.
        dtype: The encoders' arithmetic: `"float32"` or, on a CPU, the faster `"int8"`. By default int8 for
            the default encoders and recipe on an x86 CPU, where it is as accurate, and else float32.

    Attributes:
        classes_: The labels, sorted as scikit-learn expects. The columns of `predict_proba` follow it.
        order_: The `order` given to `fit`, or None.
        targets_: The similarity asked for between each two labels.
        centers_: The mean `x` and `y` of each label's training texts, indexed by label.
        aims_: The point at which `il.dial` aims for each label: the centre of the clearer half of its texts.
        training_: The `text`, `label`, `x` and `y` of each training text. Except under the paper's recipes,
            these and the centres are placed as if the text had been held out.
        tuned_: Whether an encoder was fine-tuned.

    Example:
        >>> rows = il.data.opinions().to_pandas()
        >>> space = il.PerspectiveSpace().fit(rows["text"], rows["label"], ["left", "center", "right"])
        >>> space.measure(["Cut taxes.", "Tax the rich."])
    """

    def __init__(
        self,
        encoder: EncoderName | Sequence[EncoderName] = DEFAULT_ENCODER,
        *,
        recipe: str = "adapters",
        plane: str | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        margin: float = 1.0,
        seed: int = 0,
        device: str | None = None,
        dtype: str | None = None,
    ) -> None:
        self.encoder = encoder
        self.recipe = recipe
        self.plane = plane
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.margin = margin
        self.seed = seed
        self.device = device
        self.dtype = dtype

    def fit(
        self,
        texts: Texts,
        labels: Iterable[Any],
        order: Sequence[Any] | None = None,
        *,
        similarities: pd.DataFrame | None = None,
    ) -> Self:
        """Learn the space.

        Args:
            texts: Examples of each perspective, of any length.
            labels: The perspective of each text. Case and spacing do not count: `Left` is `left`.
            order: The labels from one pole to the other, if they have an order. `position` needs it.
            similarities: How alike each two labels should be, with labels as index and columns. By default
                this follows from `order`: 1 within a label, 0.35 from pole to middle, 0 from pole to pole.
        """
        self._check_options()
        texts = as_texts(texts)
        labels = as_labels(labels, len(texts))
        classes = find_classes(labels, order)
        codes = to_codes(labels, classes)
        targets = pair_targets(classes, ordered=order is not None, table=similarities)
        if self.recipe == "contrastive" and similarities is not None:
            raise ValueError("The contrastive loss knows only alike and unlike. Use recipe='cosine' instead.")

        trained = self._train(texts, codes, targets)
        is_papers = self.recipe in PAPER_RECIPES
        ordered = order is not None
        geometry, points = fit_geometry(
            join(trained.encoders, [part.training for part in trained.encoders]),
            codes,
            trained.head,
            None if is_papers else targets,
            ordered=ordered,
            plane=self.plane or ("pca" if is_papers else "labels"),
            seed=self.seed,
        )
        fitted = Fitted(
            labels=classes,
            ordered=ordered,
            targets=targets,
            texts=texts,
            digests=digests_of(texts),
            codes=codes,
            frozen=trained.frozen,
            encoders=trained.encoders,
            geometry=geometry,
            points=points,
            is_tuned=trained.is_tuned,
        )
        return self._adopt(fitted)

    def predict(self, texts: Texts) -> np.ndarray:
        """The likeliest label of each text."""
        return self._labels(self._embed(texts))

    def predict_proba(self, texts: Texts) -> Float[np.ndarray, "text label"]:
        """The probability of each of `classes_`, taking all labels to be equally common.

        The likeliest label's is calibrated on held-out training texts. A mean over texts is no prevalence.
        """
        return self._probabilities(self._embed(texts)).reindex(columns=self.classes_).to_numpy()

    def transform(self, texts: Texts) -> Float[np.ndarray, "text 2"]:
        """Each text's point in the plane. By default, an ordered space's first axis is the position."""
        return self._state.geometry.points(self._embed(texts))

    def position(self, texts: Texts) -> Float[np.ndarray, " text"]:
        """The expected place of each text's label along `order`, from -1 for the first to 1 for the last.

        It takes all labels to be equally common, so the commonest training label pulls no text its way.
        """
        if not self._state.ordered:
            raise ValueError("This space has no order, and so no positions. Fit it with order=[...].")
        return self._state.geometry.position(self._embed(texts))

    def embed(self, texts: Texts) -> Embeddings:
        """Each text's vector in the whole space."""
        return self._state.geometry.space(self._embed(texts))

    def similarity(self, texts: Texts) -> pd.DataFrame:
        """Each text's mean cosine with the training texts of each label, which has a column."""
        return pd.DataFrame(self._state.similarity(self._embed(texts)), columns=self._state.labels)

    def off_topic(self, texts: Texts) -> Bool[np.ndarray, " text"]:
        """Whether each text is far from all training texts, so that its other measures mean little."""
        return self._is_far(self._state.frozen.encoder.embed(as_texts(texts)))

    def measure(self, texts: Texts) -> pd.DataFrame:
        """All measures, from one pass over the texts.

        Returns:
            A row for each text: `text`, `label`, `position` (if the space has an order), `x`, `y`,
            `off_topic`, and `probability_<label>` and `similarity_<label>` for each label.
        """
        return self._measure(as_texts(texts))[0]

    def evaluate(self, texts: Texts, labels: Iterable[Any]) -> SpaceEvaluation:
        """Accuracy, macro-F1 and the paper's table of similarities, on held-out texts."""
        texts = as_texts(texts)
        codes = to_codes(as_labels(labels, len(texts)), self._state.labels)
        found = evaluate(self._state, texts, codes)
        described(found.confusion, self.about, f"tested on {len(texts):,}")
        return found

    def score(self, X: Texts, y: Iterable[Any], sample_weight: ArrayLike | None = None) -> float:
        """The share of the texts `X` whose label in `y` is predicted."""
        return super().score(X, respelled(y, self._state.labels), sample_weight)

    def plot(self, texts: Texts | None = None, *, path: ArrayLike | None = None) -> "Figure":
        """The plane with the training clusters, any further `texts`, and a search's `path` of 2D points."""
        from ..plots.space import plot_plane

        check_is_fitted(self)
        measured = None if texts is None else self.measure(texts)
        return plot_plane(self.training_, self.centers_, measured=measured, path=path)

    def save(self, path: PathLike, *, keep_texts: bool = False, keep_encoders: bool = False) -> None:
        """Write what was trained, and the name and revision of each encoder, as one file for `il.load_space`.

        Args:
            path: The file.
            keep_texts: Save the training texts too, which plots show and no measure needs.
            keep_encoders: Save the encoders too, so that the file opens without the hub. An encoder that came
                from a folder is always saved.
        """
        fitted = self._state if keep_texts else replace(self._state, texts=None)
        save_fitted(path, fitted, self._options, keep_encoders=keep_encoders)

    @property
    def about(self) -> str:
        """The encoders and the training data in a few words, for plots."""
        encoders = as_names(self.encoder)[: len(self._state.encoders)]
        names = [Path(name[0] if isinstance(name, tuple | list) else name).name for name in encoders]
        return f"{' and '.join(names)}, trained on {len(self._state.codes):,} labelled texts"

    @property
    def _state(self) -> Fitted:
        check_is_fitted(self)
        return self._fitted

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted = fitted
        # Kept now, since `set_params` may change them before `save`.
        self._options = self.get_params() | {"encoder": _as_json(self.encoder), "device": None}
        self.classes_ = np.array(sorted(fitted.labels))
        self.tuned_ = fitted.is_tuned
        self.order_ = list(fitted.labels) if fitted.ordered else None
        self.targets_ = pd.DataFrame(fitted.targets, index=fitted.labels, columns=fitted.labels)
        centers = label_means(fitted.points, fitted.codes)
        self.centers_ = pd.DataFrame(centers, index=fitted.labels, columns=["x", "y"])
        aims = fitted.geometry.plane.aims(fitted.points, fitted.codes)
        self.aims_ = pd.DataFrame(aims, index=fitted.labels, columns=["x", "y"])
        self.training_ = pd.DataFrame({"text": fitted.texts, "label": np.array(fitted.labels)[fitted.codes]})
        self.training_[["x", "y"]] = fitted.points
        described(self.training_, self.about).attrs["axes"] = fitted.axes
        return self

    def _check_options(self) -> None:
        check_choice("recipe", self.recipe, RECIPES)
        check_choice("plane", self.plane, (None, "labels", "pca"))
        if self.epochs is not None:
            check_count("epochs", self.epochs)
        check_count("seed", self.seed, minimum=0)
        for name, value, limit in ("learning_rate", self.learning_rate, 1), ("margin", self.margin, 2):
            if name == "learning_rate" and value is None:
                continue
            if not isinstance(value, int | float) or not 0 < value <= limit:
                raise ValueError(f"{name} must be a number above 0 and at most {limit}, not {value!r}.")

    def _chosen_dtype(self) -> str:
        from ..models.inference import choose_dtype

        # A loaded space has its encoders' names as lists.
        is_default = self.recipe not in PAPER_RECIPES and _as_json(self.encoder) == _as_json(DEFAULT_ENCODER)
        return choose_dtype(self.dtype, as_device(self.device), validated_in_int8=is_default)

    def _train(self, texts: list[str], codes: Codes, targets: Float[np.ndarray, "label label"]) -> Trained:
        is_papers = self.recipe in PAPER_RECIPES
        options: dict[str, Any] = {"dtype": self._chosen_dtype(), "seed": self.seed}
        schedule: dict[str, Any] = {
            "epochs": self.epochs or (4 if is_papers else 3),
            "learning_rate": self.learning_rate or (2e-5 if is_papers else 1e-3),
            "seed": self.seed,
        }
        if is_papers:
            frozen = Encoder(load_encoder(as_names(self.encoder)[0], self.device))
            loss = cosine_loss if self.recipe == "cosine" else partial(contrastive_loss, margin=self.margin)
            train_copy = partial(fine_tune, targets=targets, loss=loss, **schedule)
            return with_copy(frozen, train_copy, texts, codes, **options)
        encoders = [Encoder(load_encoder(name, self.device)) for name in as_names(self.encoder)]
        if self.recipe == "adapters" and (tuning := tune(encoders[-1], texts, codes, **schedule)):
            return with_adapters(encoders, tuning, texts, codes, **options)
        return head_alone(encoders, texts, codes, **options)

    def _embed(self, texts: Texts) -> Embeddings:
        return self._state.embed(as_texts(texts))

    def _measure(self, texts: list[str]) -> tuple[pd.DataFrame, Embeddings]:
        """What `measure` and `embed` return."""
        state = self._state
        frozen, embeddings = state.embed_frozen_too(texts)
        table = pd.DataFrame({"text": texts, "label": self._labels(embeddings)})
        if state.ordered:
            table["position"] = state.geometry.position(embeddings)
        table[["x", "y"]] = state.geometry.points(embeddings)
        table["off_topic"] = self._is_far(frozen)
        probability = self._probabilities(embeddings).add_prefix("probability_")
        similarity = pd.DataFrame(state.similarity(embeddings), columns=state.labels)
        table = table.join([probability, similarity.add_prefix("similarity_")])
        table.attrs["axes"] = state.axes
        return table, state.geometry.space(embeddings)

    def _labels(self, embeddings: Embeddings) -> np.ndarray:
        codes = self._state.geometry.logits(embeddings).argmax(1)
        return np.array(self._state.labels)[codes]

    def _probabilities(self, embeddings: Embeddings) -> pd.DataFrame:
        return pd.DataFrame(self._state.geometry.probabilities(embeddings), columns=self._state.labels)

    def _is_far(self, frozen: Embeddings) -> Bool[np.ndarray, " text"]:
        return is_far(frozen, self._state.frozen.training, self._state.digests)


def load_space(path: PathLike, *, device: str | None = None) -> PerspectiveSpace:
    """Open a file written by `PerspectiveSpace.save`. An encoder that it only names comes from the hub.

    It computes in the type that it was fitted in, except that a GPU runs an int8 space in float32.

    Example:
        >>> il.load_space("space.safetensors").position(["Cut taxes."])
    """
    fitted, options = load_fitted(path, device)
    return PerspectiveSpace(**options).set_params(device=device)._adopt(fitted)


def _as_json(encoder: Any) -> Any:
    """The names of encoders as a file gives them back: paths as strings, and tuples as lists."""
    return json.loads(json.dumps(encoder, default=str))
