"""How well a space separates held-out texts, beside the encoder that it started from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

from ..core.result import Result
from .fitted import Fitted, digests_of
from .head import Codes, Embeddings

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, eq=False, repr=False)
class SpaceEvaluation(Result):
    """A space's scores on held-out texts.

    Attributes:
        accuracy: The share of texts whose label was predicted.
        macro_f1: The mean F1 over the labels that the held-out texts have.
        frozen_accuracy: The accuracy of class-balanced logistic regression on the untrained first encoder,
            its C chosen by cross-validation.
        frozen_macro_f1: Its macro-F1.
        similarities: For each `test` and `train` label, the mean and standard deviation of the cosine
            over all pairs of texts: `before_mean`, `before_std`, `after_mean` and `after_std`.
        confusion: Counts of texts, with true labels in rows and predicted labels in columns.
        n_in_training: How many of the texts are training texts too, and so not held out.
    """

    accuracy: float
    macro_f1: float
    frozen_accuracy: float
    frozen_macro_f1: float
    similarities: pd.DataFrame
    confusion: pd.DataFrame
    n_in_training: int

    @property
    def table(self) -> pd.DataFrame:
        """`similarities`, with the two labels as columns."""
        return self.similarities.reset_index()

    @property
    def nearest(self) -> dict[Any, Any]:
        """For each test cluster, the training cluster that it is most like."""
        closest_pairs = self.similarities["after_mean"].groupby(level="test", sort=False).idxmax()
        return dict(closest_pairs.tolist())

    @property
    def scores(self) -> pd.DataFrame:
        """Accuracy and macro-F1 of the space and of the frozen encoder."""
        rows = [[self.accuracy, self.macro_f1], [self.frozen_accuracy, self.frozen_macro_f1]]
        return pd.DataFrame(rows, index=["space", "frozen encoder"], columns=["accuracy", "macro_f1"])

    def lines(self) -> list[tuple[str, str]]:
        """The scores, and whether they are all held out."""
        lines = [
            (str(name).capitalize(), f"accuracy {row.accuracy:.3f}, macro_f1 {row.macro_f1:.3f}")
            for name, row in self.scores.iterrows()
        ]
        if self.n_in_training:
            lines.append(
                ("Not held out", f"{self.n_in_training} texts were trained on, so these are too high")
            )
        return lines

    def plot(self) -> "Figure":
        """The similarities before and after training, and the confusion matrix."""
        from ..plots.space import plot_evaluation

        return plot_evaluation(self.table, self.confusion)


def evaluate(fitted: Fitted, texts: list[str], codes: Codes) -> SpaceEvaluation:
    """Score held-out texts in the space, and under the frozen encoder."""
    frozen, embeddings = fitted.embed_frozen_too(texts)
    to_space = fitted.geometry.space
    before = _cluster_similarities(fitted, frozen, codes, fitted.frozen.training)
    after = _cluster_similarities(fitted, to_space(embeddings), codes, to_space(fitted.training))
    predicted = fitted.geometry.logits(embeddings).argmax(1)
    frozen_predicted = _logistic_regression(fitted.frozen.training, fitted.codes).predict(frozen)
    confusion = pd.DataFrame(
        confusion_matrix(codes, predicted, labels=range(len(fitted.labels))),
        index=pd.Index(fitted.labels, name="true"),
        columns=pd.Index(fitted.labels, name="predicted"),
    )
    known = set(fitted.digests)
    return SpaceEvaluation(
        accuracy=float(accuracy_score(codes, predicted)),
        macro_f1=_macro_f1(codes, predicted),
        frozen_accuracy=float(accuracy_score(codes, frozen_predicted)),
        frozen_macro_f1=_macro_f1(codes, frozen_predicted),
        similarities=before.add_prefix("before_").join(after.add_prefix("after_")),
        confusion=confusion,
        n_in_training=sum(digest in known for digest in digests_of(texts)),
    )


def _cosine_moments(a: Embeddings, b: Embeddings) -> tuple[float, float]:
    """The mean and standard deviation of the cosine over all pairs of rows, without forming the pairs."""
    a, b = normalize(a), normalize(b)
    mean = a.mean(0) @ b.mean(0)
    # The sum of (aᵢ·bⱼ)² over all pairs is the inner product of the matrices aᵀa and bᵀb.
    mean_square = np.vdot(a.T @ a, b.T @ b) / (len(a) * len(b))
    return mean, np.sqrt(max(mean_square - mean**2, 0))


def _cluster_similarities(
    fitted: Fitted, test: Embeddings, codes: Codes, training: Embeddings
) -> pd.DataFrame:
    moments = {}
    for test_code in np.unique(codes):
        for training_code, training_label in enumerate(fitted.labels):
            clusters = test[codes == test_code], training[fitted.codes == training_code]
            moments[fitted.labels[test_code], training_label] = _cosine_moments(*clusters)
    index = pd.MultiIndex.from_tuples(moments, names=["test", "train"])
    return pd.DataFrame(list(moments.values()), index=index, columns=["mean", "std"])


def _macro_f1(codes: Codes, predicted: Codes) -> float:
    return float(f1_score(codes, predicted, labels=np.unique(codes), average="macro"))


def _logistic_regression(embeddings: Embeddings, codes: Codes) -> GridSearchCV:
    return GridSearchCV(
        LogisticRegression(class_weight="balanced", max_iter=1000),
        {"C": np.geomspace(0.1, 1000, 5)},
        scoring="f1_macro",
        cv=min(5, np.bincount(codes).min()),
    ).fit(embeddings, codes)
