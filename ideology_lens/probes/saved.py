"""Saving and loading probes."""

from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ..core import files
from ..engine.identity import Source
from .estimator import HeadProbes

BUILT_IN = Path(__file__).with_name("built_in.safetensors")
_TENSORS = ("coef_", "intercept_", "cv_spearman_", "cv_r2_", "cv_predictions_", "std_", "slope_", "contrast_")
_TABLES = ("l2_curve_", "k_curve_")


def load_probes(path: files.PathLike | None = None) -> HeadProbes:
    """Open saved probes, or those in a saved study or steering. With no path, the default model's own."""
    return unpack(*files.load(BUILT_IN if path is None else path, "probes", "study", "steering"))


def save_probes(probes: HeadProbes, path: files.PathLike) -> None:
    """Write probes as one file."""
    files.save(path, "probes", *pack(probes))


def pack(probes: HeadProbes) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Probes as tensors and JSON. A splitter is recorded by its description, since it is code."""
    check_is_fitted(probes)
    settings = probes.get_params(deep=False)
    settings["l2"] = np.asarray(probes.l2).tolist()
    if not isinstance(probes.cv, Integral):
        settings["cv"] = str(probes.cv)[:200]
    info = {
        "settings": settings,
        "l2_": probes.l2_,
        "classes_": probes.classes_,
        "source_": asdict(probes.source_),
    }
    info |= {name: getattr(probes, name).to_dict("list") for name in _TABLES}
    return {name: getattr(probes, name) for name in _TENSORS if getattr(probes, name) is not None}, {
        "probes": info
    }


def unpack(tensors: dict[str, Tensor], info: dict[str, Any]) -> HeadProbes:
    """The inverse of `pack`."""
    if "probes" not in info:
        raise ValueError("This file holds a combination of steerings, and no probes. Use il.load_steering.")
    saved = info["probes"]
    probes: Any = HeadProbes(**saved["settings"])
    vars(probes).update(
        {name: tensors.get(name) for name in _TENSORS}
        | {name: pd.DataFrame(saved[name]) for name in _TABLES},
        l2_=saved["l2_"],
        classes_=saved["classes_"],
        source_=Source.from_dict(saved["source_"]),
    )
    return probes
