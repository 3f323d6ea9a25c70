"""The estimator that users hold."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..core.arguments import as_texts, check_choice, check_count
from ..core.files import PathLike
from .encoder import DEFAULT_ENCODER, Named, as_names, load_encoder, read
from .evaluation import SpaceEvaluation, evaluate
from .fitted import Fitted, Reading, joined, load_fitted, save_fitted
from .geometry import Rows, fit_geometry, label_means
from .labels import as_labels, find_classes, pair_targets, to_codes
from .siamese import contrastive_loss, cosine_loss, fine_tune
from .topic import is_far

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Texts = str | Iterable[str]
RECIPES = ("linear", "cosine", "contrastive")


class PerspectiveSpace(ClassifierMixin, BaseEstimator):
    """A space in which texts of one perspective lie close together, learnt from labelled examples.

    Args:
        encoder: The name or folder of any model that sentence-transformers loads; `(name, n)` for its first
            n layers; or a list of those, whose embeddings are joined. The first should be a sentence
            encoder: it judges what is off topic. By default all-mpnet-base-v2 and an inference model.
        recipe: `"linear"` learns a linear map on top of the encoder. `"cosine"` and `"contrastive"` are
            the paper's two losses, which fine-tune the first encoder on pairs of texts and use no other.
        epochs: Passes over the texts, for the paper's recipes.
        learning_rate: The peak rate of AdamW, for the paper's recipes.
        margin: How far apart `"contrastive"` pushes unlike texts. Embeddings have length 1.
        seed: Fixes every random choice. The global generators are left as they were.
        device: Where the encoder runs. By default a GPU, if there is one.

    Attributes:
        classes_: The labels, sorted as scikit-learn expects. The columns of `predict_proba` follow it.
        order_: The `order` given to `fit`, or None.
        targets_: The similarity asked for between each two labels.
        centers_: The mean `x` and `y` of each label's training texts, indexed by label.
        training_: The `text`, `label`, `x` and `y` of each training text. Under the linear recipe, these and
            the centres are placed as if the text had been held out.
    """

    def __init__(
        self,
        encoder: Named | Sequence[Named] = DEFAULT_ENCODER,
        *,
        recipe: str = "linear",
        epochs: int = 4,
        learning_rate: float = 2e-5,
        margin: float = 1.0,
        seed: int = 0,
        device: str | None = None,
    ) -> None:
        self.encoder = encoder
        self.recipe = recipe
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.margin = margin
        self.seed = seed
        self.device = device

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
            labels: The perspective of each text.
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

        linear, names = self.recipe == "linear", as_names(self.encoder)
        encoders = [load_encoder(name, self.device) for name in (names if linear else names[:1])]
        after = [Reading(encoder, read(encoder, texts)) for encoder in encoders]
        before = after[0]
        if not linear:
            loss = cosine_loss if self.recipe == "cosine" else partial(contrastive_loss, margin=self.margin)
            schedule = {"epochs": self.epochs, "learning_rate": self.learning_rate, "seed": self.seed}
            tuned = fine_tune(before.encoder, texts, codes, targets, loss=loss, **schedule)  # type: ignore[arg-type]
            after = [Reading(tuned, read(tuned, texts))]
        x = joined(after, [reading.training for reading in after])
        geometry, points = fit_geometry(x, codes, targets if linear else None, seed=self.seed)
        return self._adopt(
            Fitted(classes, order is not None, targets, texts, codes, before, after, geometry, points)
        )

    def predict(self, texts: Texts) -> np.ndarray:
        """The likeliest label of each text."""
        return self._labels(self._read(texts))

    def predict_proba(self, texts: Texts) -> Float[np.ndarray, "text label"]:
        """The probability of each of `classes_`, taking all labels to be equally common."""
        return self._probabilities(self._read(texts)).reindex(columns=self.classes_).to_numpy()

    def transform(self, texts: Texts) -> Float[np.ndarray, "text 2"]:
        """Each text's point in the plane of the space's first two principal components."""
        return self._state.geometry.plane(self._read(texts))

    def position(self, texts: Texts) -> Float[np.ndarray, " text"]:
        """Each text's place along `order`, from -1 to 1. The centres of the two end labels lie at ±0.8."""
        if not self._state.ordered:
            raise ValueError("This space has no order, and so no positions. Fit it with order=[...].")
        return self._position(self._read(texts))

    def embed(self, texts: Texts) -> Rows:
        """Each text's vector in the whole space."""
        return self._state.geometry.space(self._read(texts))

    def similarity(self, texts: Texts) -> pd.DataFrame:
        """Each text's mean cosine with the training texts of each label, which has a column."""
        return pd.DataFrame(self._state.similarity(self._read(texts)), columns=self._state.labels)

    def off_topic(self, texts: Texts) -> Bool[np.ndarray, " text"]:
        """Whether each text is far from all training texts, so that its other measures mean little."""
        return self._is_far(read(self._state.before.encoder, as_texts(texts)))

    def measure(self, texts: Texts) -> pd.DataFrame:
        """All measures, from one reading of the texts.

        Returns:
            A row for each text: `text`, `label`, `position` (if the space has an order), `x`, `y`,
            `off_topic`, and `probability_<label>` and `similarity_<label>` for each label.
        """
        return self._measure(as_texts(texts))[0]

    def evaluate(self, texts: Texts, labels: Iterable[Any]) -> SpaceEvaluation:
        """Accuracy, macro-F1 and the paper's table of similarities, on held-out texts."""
        texts = as_texts(texts)
        codes = to_codes(as_labels(labels, len(texts)), self._state.labels)
        return evaluate(self._state, *self._read_both(texts), codes)

    def plot(self, texts: Texts | None = None, *, path: ArrayLike | None = None) -> "Figure":
        """The plane with the training clusters, any further `texts`, and a search's `path` of 2D points."""
        from ..plots.space import plot_plane

        check_is_fitted(self)
        measured = None if texts is None else self.measure(texts)
        return plot_plane(self.training_, self.centers_, measured=measured, path=path)

    def save(self, path: PathLike) -> None:
        """Write one file that holds the encoder and the training texts too, for `il.load_space`."""
        save_fitted(path, self._state, self._options)

    @property
    def _state(self) -> Fitted:
        check_is_fitted(self)
        return self._fitted

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted = fitted
        self._options = self.get_params() | {
            "encoder": json.loads(json.dumps(self.encoder, default=str)),
            "device": None,
        }
        self.classes_ = np.array(sorted(fitted.labels))
        self.order_ = list(fitted.labels) if fitted.ordered else None
        self.targets_ = pd.DataFrame(fitted.targets, index=fitted.labels, columns=fitted.labels)
        points = fitted.points
        self.centers_ = pd.DataFrame(label_means(points, fitted.codes), fitted.labels, ["x", "y"])
        self.training_ = pd.DataFrame({"text": fitted.texts, "label": np.array(fitted.labels)[fitted.codes]})
        self.training_[["x", "y"]] = points
        return self

    def _check_options(self) -> None:
        check_choice("recipe", self.recipe, RECIPES)
        check_count("epochs", self.epochs)
        check_count("seed", self.seed, minimum=0)
        for name, value, limit in ("learning_rate", self.learning_rate, 1), ("margin", self.margin, 2):
            if not isinstance(value, int | float) or not 0 < value <= limit:
                raise ValueError(f"{name} must be a number above 0 and at most {limit}, not {value!r}.")

    def _read(self, texts: Texts) -> Rows:
        return self._state.read(as_texts(texts))

    def _read_both(self, texts: list[str]) -> tuple[Rows, Rows]:
        after, state = self._read(texts), self._state
        if state.after[0] is state.before:
            return after[:, : state.before.training.shape[1]], after
        return read(state.before.encoder, texts), after

    def _measure(self, texts: list[str]) -> tuple[pd.DataFrame, Rows]:
        state = self._state
        before, after = self._read_both(texts)
        table = pd.DataFrame({"text": texts, "label": self._labels(after)})
        if state.ordered:
            table["position"] = self._position(after)
        table[["x", "y"]] = state.geometry.plane(after)
        table["off_topic"] = self._is_far(before)
        similarity = pd.DataFrame(state.similarity(after), columns=state.labels).add_prefix("similarity_")
        probability = self._probabilities(after).add_prefix("probability_")
        return table.join([probability, similarity]), state.geometry.space(after)

    def _labels(self, x: Rows) -> np.ndarray:
        return np.array(self._state.labels)[self._state.geometry.logits(x).argmax(1)]

    def _probabilities(self, x: Rows) -> pd.DataFrame:
        return pd.DataFrame(softmax(self._state.geometry.logits(x), axis=1), columns=self._state.labels)

    def _position(self, x: Rows) -> Float[np.ndarray, " text"]:
        return np.tanh(self._state.geometry.axis(x)[:, 0])

    def _is_far(self, before: Rows) -> Bool[np.ndarray, " text"]:
        return is_far(before, self._state.before.training, self._state.texts)


def load_space(path: PathLike, *, device: str | None = None) -> PerspectiveSpace:
    """Open a file written by `PerspectiveSpace.save`. It needs no network."""
    fitted, options = load_fitted(path, device)
    return PerspectiveSpace(**options).set_params(device=device)._adopt(fitted)
