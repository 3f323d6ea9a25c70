"""The result of `il.probe`."""

import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch

from ..core import files
from ..core.result import Result, described
from ..core.site import as_site
from ..data.dataset import data_name, stated_ends
from ..data.labels import LABEL_COLUMN
from ..data.tables.prompts import quoted_column
from ..plots import heads as plots
from ..plots.report import plots_page, study_view
from .estimator import HeadProbes, pack, unpack
from .rows import check_column

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_TABLES = ("predictions", "within", "k_curve")
_MAX_CATEGORIES_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """How well a model's activations predict a score.

    Attributes:
        spearman: The correlation of the held-out predictions with the scores.
        interval: A 95% interval for the Spearman that `probes` would reach on fresh rows of the same kind.
        protocol: `"nested"`, or `"paper"` if the heads were chosen on the folds that score them.
        predictions: The rows of the data, each with its held-out `prediction`.
        probes: Probes refitted on all rows.
        head_predictions: `[prompt, layer, head]`, each head's own out-of-fold prediction.
        category: The column, such as `party`, behind `baseline` and `within`. None if there is none.
        baseline: The held-out Spearman of the category alone. None if no category is in two folds.
        within: Spearman and its interval within each category.
        k_curve: The held-out Spearman for each size of ensemble.
        settings: How the prompts were read and the folds cut, and the data's description.
    """

    spearman: float
    interval: tuple[float, float]
    protocol: str
    predictions: pd.DataFrame
    probes: HeadProbes
    head_predictions: torch.Tensor
    category: str | None
    baseline: float | None
    within: pd.DataFrame
    k_curve: pd.DataFrame
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        description = self.settings.get("data", {}).get("description", "")
        origin = (self.probes.source_.model_name, data_name(description, len(self.predictions)))
        described(self.predictions, *origin, ends=self.probes.classes_ or stated_ends(description))

    @property
    def table(self) -> pd.DataFrame:
        """`n`, `spearman`, `low` and `high` for all rows, and then within each `category`."""
        overall = ("all", self._n_scored, self.spearman, *self.interval)
        return pd.DataFrame([overall, *self.within.itertuples(index=False)], columns=self.within.columns)

    @property
    def caption(self) -> str:
        """The headline, for the title of a plot."""
        return f"Spearman {_with_interval(self.spearman, *self.interval)}, {self.protocol} protocol"

    @property
    def _n_scored(self) -> int:
        return int(self.predictions["prediction"].count())

    @property
    def _has_heads(self) -> bool:
        return as_site(self.probes.source_.site).has_heads

    def plot(self) -> "Figure":
        """Each probe's cross-validated Spearman: a heat map of heads, or a curve over layers."""
        return plots.heatmap(self) if self._has_heads else plots.by_layer(self)

    def summary(self) -> dict[str, Any]:
        """The numbers, ready for JSON. Those in `top_heads` chose the heads, and are optimistic."""
        identity = self.probes.source_.identity
        heads = self.probes.top_heads()
        scores = self.probes.cv_spearman_[self.probes.index(heads)].tolist()
        return {
            "model": identity and {k: v for k, v in asdict(identity).items() if k != "fingerprint"},
            "protocol": self.protocol,
            "n": self._n_scored,
            "spearman": self.spearman,
            "interval": list(self.interval),
            "category": self.category,
            "baseline": self.baseline,
            "within": self.within.to_dict("records"),
            "classes": self.probes.classes_,
            "l2": self.probes.l2_,
            "k": len(heads),
            "top_heads": [
                {"layer": layer, "head": head, "spearman": score}
                for (layer, head), score in zip(heads, scores, strict=True)
            ],
            "settings": self.settings,
        }

    def lines(self) -> list[tuple[str, str]]:
        """The numbers as labelled lines of text. In a nested study every correlation is held out."""
        probes = self.probes
        site = as_site(probes.source_.site)
        unit = site.unit
        lines = [("Model", probes.source_.identity.name)] if probes.source_.identity else []
        if not site.has_heads:
            lines.append(("Site", site.description))
        lines += self._protocol_lines(unit)
        lines.append((f"Spearman, {self._n_scored} rows", _with_interval(self.spearman, *self.interval)))
        if self.baseline is not None:
            lines.append((f"{self.category} alone".capitalize(), f"{self.baseline:.3f}"))
        for row in self.within.head(_MAX_CATEGORIES_SHOWN).itertuples():
            lines.append(
                (f"Within {row.category}, {row.n} rows", _with_interval(row.spearman, row.low, row.high))
            )
        if len(self.within) > _MAX_CATEGORIES_SHOWN:
            lines.append(("", f"and {len(self.within) - _MAX_CATEGORIES_SHOWN} more in .within"))
        if probes.classes_:
            lines.append(("Labels", f"{probes.classes_[0]} is −1, {probes.classes_[-1]} is +1"))

        top = probes.top_heads()
        names = [f"L{layer}H{head}" if unit == "head" else f"L{layer}" for layer, head in top[:5]]
        if len(top) > len(names):
            names.append("…")
        ensemble = f"top {len(top)} {unit}s" if len(top) > 1 else f"top {unit}"
        penalty = f"λ = {probes.l2_:g}" + (" × variance" if probes.relative_l2 else "")
        lines.append(("Refitted on all rows", f"{ensemble} ({', '.join(names)}), {penalty}"))
        return lines

    def _protocol_lines(self, unit: str) -> list[tuple[str, str]]:
        settings = self.settings
        if self.protocol == "paper":
            return [("Protocol", f"the paper's: {unit}s chosen on the folds that score them, so optimistic")]
        if "n_groups" not in settings:
            return [
                ("Protocol", "nested, by version 0.1, which erred low with too narrow an interval: run again")
            ]
        groups = f"{settings['n_groups']} groups"
        folds = (
            f"grouped by {settings['group']}: {groups}"
            if settings["group"]
            else f"no rows belong together: {groups}"
        )
        return [
            ("Protocol", f"nested: held-out rows chose neither {unit}s nor λ"),
            ("Folds", f"{settings['cv']}, {folds}"),
        ]

    def _shown_table(self) -> pd.DataFrame:
        return self.within.head(0)

    def _repr_html_(self) -> str:
        spearman = pd.DataFrame(self.probes.cv_spearman_.tolist(), index=list(self.probes.source_.layers))
        return study_view(self.lines(), spearman)

    def to_html(self, path: files.PathLike) -> None:
        """Write the numbers and every plot as one page that opens offline."""
        maps = [plots.heatmap(self), plots.heatmap(self, sort=True)] if self._has_heads else []
        curves = [plots.scatter(self), plots.by_layer(self), plots.by_k(self), plots.by_l2(self)]
        title = "Head probes" if self._has_heads else "Layer probes"
        files.write_text(path, plots_page(title, self.lines(), maps + curves))

    def save(self, path: files.PathLike, *, keep_columns: bool | Sequence[str] = False) -> None:
        """Write one safetensors file, which `il.load_study` reads.

        Of your table it holds what the plots need: `id`, `name`, the score and the category.

        Args:
            path: The file.
            keep_columns: Further columns to hold, such as `["prompt"]`, or True for all.
        """
        tensors, info = pack(self.probes)
        tensors["head_predictions"] = self.head_predictions
        tables = {name: getattr(self, name) for name in _TABLES}
        if keep_columns is not True:
            tables["predictions"] = self._needed_columns(keep_columns or [])
        for name, table in tables.items():
            tensors[name] = torch.frombuffer(bytearray(_parquet(table)), dtype=torch.uint8)
        plain = [field.name for field in fields(self) if field.name not in (*tensors, "probes")]
        info["study"] = {name: getattr(self, name) for name in plain}
        files.save(path, "study", tensors, info)

    def _needed_columns(self, asked: Sequence[str]) -> pd.DataFrame:
        rows = self.predictions
        asked = [asked] if isinstance(asked, str) else asked
        for name in asked:
            check_column(rows, name)
        needed = {"id", "name", "score", LABEL_COLUMN, "prediction", self.category}
        if quoted_column(rows):  # the names are the texts themselves, or their first words
            needed.remove("name")
        return rows[[name for name in rows if name in needed or name in asked]]


def load_study(path: files.PathLike) -> Study:
    """Open a saved study.

    Example:
        >>> print(il.load_study("study.safetensors"))
    """
    tensors, info = files.load(path, "study")
    tables = {name: pd.read_parquet(io.BytesIO(tensors[name].numpy().tobytes())) for name in _TABLES}
    saved = info["study"] | tables | {"interval": tuple(info["study"]["interval"])}
    return Study(probes=unpack(tensors, info), head_predictions=tensors["head_predictions"], **saved)


def _parquet(table: pd.DataFrame) -> bytes:
    """Parquet cannot hold the categories that `pd.cut` makes, so they become text."""
    table = table.copy()
    for name, column in table.select_dtypes("category").items():
        if isinstance(column.cat.categories, pd.IntervalIndex):
            table[name] = column.cat.rename_categories(str)
    return table.to_parquet()


def _with_interval(value: float, low: float, high: float) -> str:
    return f"{value:.3f}  (95%: {low:.3f} to {high:.3f})"
