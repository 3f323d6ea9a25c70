"""The sums of products behind many ridge fits, from one pass over the rows."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from .blocks import Workspace, product
from .solution import Folds


class Sums(NamedTuple):
    """Each fit's sums over its training rows."""

    x_products: Float[Tensor, "fit head d_head d_head_targets_and_1"]
    """`xᵀ[x | y | 1]`."""
    y_sums: Float[Tensor, "fit targets_and_1"]
    """The sum of `[y | 1]`."""


def membership(fits: Folds, n: int) -> Bool[Tensor, "row fit"]:
    """Which fits train on each row."""
    trains = torch.zeros(n, len(fits), dtype=torch.bool)
    for fit, (train, _) in enumerate(fits):
        trains[train, fit] = True
    return trains


class Runs:
    """The rows, sorted into runs that the same fits train on. A run's products are computed once."""

    def __init__(self, trains: Bool[Tensor, "row fit"], device: torch.device) -> None:
        patterns, run, sizes = np.unique(trains.numpy(), axis=0, return_inverse=True, return_counts=True)
        order = torch.from_numpy(run.ravel().argsort(kind="stable"))
        self.order = order.to(device)
        self._places = order.argsort()
        self._sizes = sizes.tolist()
        self._used_by: Bool[Tensor, "fit run"] = torch.from_numpy(patterns.T).to(device)

    def locate(self, rows: Tensor) -> tuple[slice, Tensor | slice]:
        """The stretch of sorted rows that holds these rows, and where in it they are."""
        if not len(rows):
            return slice(0, 0), slice(None)
        places = self._places[rows]
        start = int(places.min())
        stop = int(places.max()) + 1
        if torch.equal(places, torch.arange(start, stop)):
            return slice(start, stop), slice(None)
        return slice(start, stop), (places - start).to(self.order.device)

    def sums(
        self, x: Float[Tensor, "head row d_head"], y: Float[Tensor, "row target"], workspace: Workspace
    ) -> Sums:
        """From rows that are in `order`."""
        y = torch.cat([y, torch.ones_like(y[:, :1])], dim=1)
        n_heads, _, d = x.shape
        products = workspace.empty("runs", (len(self._sizes), n_heads, d, d + y.shape[1]), x)
        for out, x_run, y_run in zip(
            products, x.split(self._sizes, dim=1), y.split(self._sizes), strict=True
        ):
            product(x_run.mT, x_run, out[..., :d])
            out[..., d:] = product(y_run.T, x_run).mT
        y_sums = torch.stack([y_run.sum(0) for y_run in y.split(self._sizes)])
        used_by = self._used_by.to(x)
        by_fit = workspace.empty("fits", (len(used_by), *products.shape[1:]), x)
        torch.mm(used_by, products.flatten(1), out=by_fit.flatten(1))
        return Sums(by_fit, used_by @ y_sums)
