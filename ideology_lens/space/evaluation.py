"""How well a space separates held-out texts, beside the encoder that it started from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

from .fitted import Fitted
from .geometry import Codes, Rows


@dataclass(frozen=True, eq=False)
class SpaceEvaluation:
    """Figures on held-out texts. It shows itself in a notebook.

    Attributes:
        accuracy: The share of texts whose label was predicted.
        macro_f1: The mean F1 over the labels that the held-out texts have.
        frozen_accuracy: The accuracy of class-balanced logistic regression on the untrained first encoder,
            its C chosen by cross-validation.
        frozen_macro_f1: Its macro-F1.
        similarities: For each `test` and `train` label, the mean and standard deviation of the cosine
            over all pairs of texts: `before_mean`, `before_std`, `after_mean` and `after_std`.
        confusion: Counts of texts, with true labels in rows and predicted labels in columns.
    """

    accuracy: float
    macro_f1: float
    frozen_accuracy: float
    frozen_macro_f1: float
    similarities: pd.DataFrame
    confusion: pd.DataFrame

    @property
    def nearest(self) -> dict[Any, Any]:
        """For each test cluster, the training cluster that it is most like."""
        return dict(self.similarities["after_mean"].groupby(level="test", sort=False).idxmax().tolist())

    @property
    def scores(self) -> pd.DataFrame:
        """Accuracy and macro-F1 of the space and of the frozen encoder."""
        rows = [[self.accuracy, self.macro_f1], [self.frozen_accuracy, self.frozen_macro_f1]]
        return pd.DataFrame(rows, index=["space", "frozen encoder"], columns=["accuracy", "macro_f1"])

    def __repr__(self) -> str:
        return "\n\n".join(table.round(3).to_string() for table in (self.scores, self.similarities))

    def _repr_html_(self) -> str:
        return "".join(table.round(3).to_html() for table in (self.scores, self.similarities, self.confusion))


def evaluate(fitted: Fitted, before: Rows, after: Rows, codes: Codes) -> SpaceEvaluation:
    """Score held-out texts from their embeddings by the untrained and the trained encoder."""
    space = fitted.geometry.space
    tables = [
        _cluster_table(fitted, before, codes, fitted.before.training).add_prefix("before_"),
        _cluster_table(fitted, space(after), codes, space(fitted.training)).add_prefix("after_"),
    ]
    predicted = fitted.geometry.logits(after).argmax(1)
    confusion = pd.DataFrame(
        confusion_matrix(codes, predicted, labels=range(len(fitted.labels))),
        index=pd.Index(fitted.labels, name="true"),
        columns=pd.Index(fitted.labels, name="predicted"),
    )
    frozen = _logistic_regression(fitted.before.training, fitted.codes).predict(before)
    return SpaceEvaluation(
        *_scores(codes, predicted), *_scores(codes, frozen), pd.concat(tables, axis=1), confusion
    )


def cosine_moments(a: Rows, b: Rows) -> tuple[float, float]:
    """The mean and standard deviation of the cosine over all pairs of rows, without forming the pairs."""
    a, b = normalize(a), normalize(b)
    mean = a.mean(0) @ b.mean(0)
    mean_square = np.vdot(a.T @ a, b.T @ b) / (len(a) * len(b))
    return mean, np.sqrt(max(mean_square - mean**2, 0))


def _cluster_table(fitted: Fitted, x: Rows, codes: Codes, training: Rows) -> pd.DataFrame:
    rows = {
        (fitted.labels[test], label): cosine_moments(x[codes == test], training[fitted.codes == train])
        for test in np.unique(codes)
        for train, label in enumerate(fitted.labels)
    }
    index = pd.MultiIndex.from_tuples(rows, names=["test", "train"])
    return pd.DataFrame(list(rows.values()), index=index, columns=["mean", "std"])


def _scores(codes: Codes, predicted: Codes) -> tuple[float, float]:
    macro_f1 = f1_score(codes, predicted, labels=np.unique(codes), average="macro")
    return float(np.mean(codes == predicted)), float(macro_f1)


def _logistic_regression(x: Rows, codes: Codes) -> GridSearchCV:
    return GridSearchCV(
        LogisticRegression(class_weight="balanced", max_iter=1000),
        {"C": np.geomspace(0.1, 1000, 5)},
        scoring="f1_macro",
        cv=min(5, np.bincount(codes).min()),
    ).fit(x, codes)
