"""The result of `il.probe`."""

import io
from dataclasses import asdict, dataclass, fields
from typing import Any

import pandas as pd
import torch

from ..core import files
from .estimator import HeadProbes
from .saved import pack, unpack

_TABLES = ("predictions", "within", "k_curve")


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """How well a model's heads predict a score.

    Attributes:
        spearman: The correlation of the held-out predictions with the scores.
        interval: Its 95% bootstrap interval, over groups.
        protocol: `"nested"`, or `"paper"` if the heads were chosen on the folds that score them.
        predictions: The rows of the data, each with its held-out `prediction`.
        probes: Probes refitted on all rows.
        head_predictions: `[prompt, layer, head]`, each head's own out-of-fold prediction.
        category: The column, such as `party`, behind `baseline` and `within`. None if there is none.
        baseline: The Spearman of the category alone.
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

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        probes, identity = self.probes, self.probes.source_.identity
        heads = probes.top_heads()
        scores = probes.cv_spearman_[probes.index(heads)].tolist()
        return {
            "model": identity and {k: v for k, v in asdict(identity).items() if k != "fingerprint"},
            "protocol": self.protocol,
            "n": len(self.predictions),
            "spearman": self.spearman,
            "interval": list(self.interval),
            "category": self.category,
            "baseline": self.baseline,
            "within": self.within.to_dict("records"),
            "classes": probes.classes_,
            "l2": probes.l2_,
            "k": len(heads),
            "top_heads": [
                {"layer": a, "head": b, "spearman": s} for (a, b), s in zip(heads, scores, strict=True)
            ],
            "settings": self.settings,
        }

    def lines(self) -> list[tuple[str, str]]:
        """The figures as labelled lines of text."""
        facts = self.summary()

        def figure(value: float, low: float, high: float) -> str:
            return f"{value:.3f}  (95%: {low:.3f} to {high:.3f})"

        how = {
            "nested": "nested and grouped: held-out rows chose neither heads nor λ",
            "paper": "the paper's: heads chosen on the folds that score them, so optimistic",
        }
        lines = [
            ("Model", facts["model"]["name"]),
            ("Protocol", how[self.protocol]),
            (f"Spearman, {facts['n']} rows", figure(self.spearman, *self.interval)),
        ]
        if self.baseline is not None:
            lines.append((f"{self.category} alone".capitalize(), f"{self.baseline:.3f}"))
        for row in facts["within"]:
            lines.append(
                (
                    f"Within {row['category']}, {row['n']} rows",
                    figure(row["spearman"], row["low"], row["high"]),
                )
            )
        if facts["classes"]:
            lines.append(("Labels", "{} is −1, {} is +1".format(*facts["classes"])))
        best = ", ".join(f"L{h['layer']}H{h['head']} {h['spearman']:.2f}" for h in facts["top_heads"][:5])
        return [*lines, ("Ensemble", f"top {facts['k']} heads, λ = {facts['l2']:g}"), ("Best heads", best)]

    def __repr__(self) -> str:
        lines = self.lines()
        width = max(len(label) for label, _ in lines)
        return "\n".join(f"{label:<{width}}  {text}" for label, text in lines)

    def _repr_html_(self) -> str:
        from ..plots.report import study_view

        spearman = pd.DataFrame(self.probes.cv_spearman_.tolist(), index=list(self.probes.source_.layers))
        return study_view(self.lines(), spearman)

    def to_html(self, path: files.PathLike) -> None:
        """Write the figures and every plot as one page that opens offline."""
        from ..plots import heads
        from ..plots.report import plots_page

        plots = [heads.heatmap(self), heads.heatmap(self, sort=True), heads.scatter(self)]
        plots += [heads.by_layer(self), heads.by_k(self), heads.by_l2(self)]
        files.write_text(path, plots_page("Head probes", self.lines(), plots))

    def save(self, path: files.PathLike) -> None:
        """Write one safetensors file, which `il.load_study` reads."""
        tensors, info = pack(self.probes)
        for name in _TABLES:
            tensors[name] = torch.frombuffer(bytearray(getattr(self, name).to_parquet()), dtype=torch.uint8)
        info["study"] = {
            f.name: getattr(self, f.name)
            for f in fields(self)
            if f.name not in (*_TABLES, "probes", "head_predictions")
        }
        files.save(path, "study", tensors | {"head_predictions": self.head_predictions}, info)


def load_study(path: files.PathLike) -> Study:
    """Open a saved study."""
    tensors, info = files.load(path, "study")
    tables = {name: pd.read_parquet(io.BytesIO(tensors[name].numpy().tobytes())) for name in _TABLES}
    saved = info["study"] | tables | {"interval": tuple(info["study"]["interval"])}
    return Study(probes=unpack(tensors, info), head_predictions=tensors["head_predictions"], **saved)
