"""Named steerings, and the strength that each has in each row of a batch."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..core.arguments import as_strengths
from ..core.positions import Positions, follows_prompt
from ..engine.hooks import Edits, SiteHook, Tokens
from ..engine.runner import Runner
from .intervention import Intervention
from .places import Places

Steerings = Intervention | Mapping[str, Intervention] | None
Setting = Mapping[str, float]
"""A strength for each axis. An axis that it leaves out is off."""
Strengths = float | Sequence[float] | Setting | Sequence[Setting] | None

_UNNAMED = ""


class Axes:
    """The `steering` and `alpha` of a call, checked.

    Attributes:
        settings: One for each value of `alpha`.
    """

    def __init__(self, steering: Steerings, alpha: Strengths) -> None:
        self._is_named = isinstance(steering, Mapping)
        self._axes = _as_axes(steering)
        if self._axes and alpha is None:
            raise ValueError("A steering needs a strength. Pass alpha=, such as alpha=[-1, 0, 1].")
        if self._is_named:
            self.settings = _named_settings(alpha, list(self._axes))
            return
        self.settings = [{_UNNAMED: strength} for strength in as_strengths(0 if alpha is None else alpha)]
        if not self._axes and any(setting[_UNNAMED] for setting in self.settings):
            raise ValueError("alpha does nothing without a steering. Pass steering=il.Steering(probes).")

    def check(self, runner: Runner, *, any_model: bool) -> None:
        """Refuse a model that some axis was not made for."""
        for axis in self._axes.values():
            axis.check(runner, any_model=any_model)

    def table(self) -> pd.DataFrame:
        """A row for each setting: `alpha`, or `alpha_<name>` for each named axis."""
        if not self._is_named:
            return pd.DataFrame({"alpha": [setting[_UNNAMED] for setting in self.settings]})
        columns = {}
        for name, axis in self._axes.items():
            off = 0.0 if axis.is_idle(0) else np.nan
            columns[f"alpha_{name}"] = [setting.get(name, off) for setting in self.settings]
        return pd.DataFrame(columns)

    def is_idle(self, number: int) -> bool:
        """Whether this setting leaves the model as it is."""
        return not any(self._is_on(name, self.settings[number]) for name in self._axes)

    def edits(
        self,
        setting_of_row: Sequence[int],
        prompt_lengths: Sequence[int],
        positions: Positions,
        device: torch.device,
    ) -> Edits:
        """The engine's edits for rows that each have a setting and a prompt."""
        places = Places(positions, prompt_lengths, device, after_prompt=follows_prompt(positions))
        setting_numbers = torch.tensor(setting_of_row, device=device)

        @lru_cache(maxsize=1)  # every layer of a pass asks with the same tokens
        def strengths(tokens: Tokens) -> dict[str, tuple[Tensor, Tensor]]:
            numbers = setting_numbers[tokens.rows]
            is_chosen = places.of_tokens(tokens) >= 0
            return {
                name: (alpha[numbers, None, None], (is_on[numbers] * is_chosen)[:, None, None])
                for name, (alpha, is_on) in by_setting.items()
            }

        def edit(name: str, layer: int, x: Tensor, tokens: Tokens) -> Tensor:
            return self._axes[name].apply(layer, x, *strengths(tokens)[name])

        def variants(row: int, length: int) -> np.ndarray | None:
            number = setting_of_row[row]
            return None if self.is_idle(number) else (places.of_row(row, length) >= 0) * (number + 1)

        by_setting = {}
        hooks = []
        for name, axis in self._axes.items():
            is_on = [self._is_on(name, setting) for setting in self.settings]
            if any(is_on):
                alpha = [setting.get(name, 0.0) for setting in self.settings]
                by_setting[name] = torch.tensor([alpha, is_on], dtype=torch.float32, device=device)
                hooks += [SiteHook(axis.site, layer, partial(edit, name, layer)) for layer in axis.parameters]
        return Edits(hooks, variants)

    def _is_on(self, name: str, setting: Setting) -> bool:
        return name in setting and not self._axes[name].is_idle(setting[name])


def _as_axes(steering: Any) -> dict[str, Intervention]:
    if steering is None:
        return {}
    axes = dict(steering) if isinstance(steering, Mapping) else {_UNNAMED: steering}
    if not axes:
        raise ValueError("No axes were given. Pass {name: steering}, or leave steering out.")
    for axis in axes.values():
        if not isinstance(axis, Intervention):
            raise ValueError(
                f"Expected a steering but got a {type(axis).__name__}. Pass il.Steering(probes), or "
                "il.Steering.from_vectors({layer: vector})."
            )
    return axes


def _named_settings(alpha: Any, names: list[str]) -> list[Setting]:
    if isinstance(alpha, pd.DataFrame):
        alpha = alpha.to_dict("records")
    listed = list(alpha) if isinstance(alpha, list | tuple) else [alpha]
    example = [dict.fromkeys(names, 1)]
    if not listed or not all(isinstance(setting, Mapping) for setting in listed):
        raise ValueError(f"With named axes, each alpha names its strengths, as in alpha={example}.")
    settings: list[Setting] = []
    for setting in listed:
        if unknown := [name for name in setting if name not in names]:
            raise ValueError(f"alpha names the axis {unknown[0]!r}, but the steerings are {names}. Mend one.")
        strengths = {name: as_strengths(value) for name, value in setting.items()}
        if any(len(values) > 1 for values in strengths.values()):
            raise ValueError(f"A setting has one strength for each axis. List the settings, as in {example}.")
        settings.append({name: values[0] for name, values in strengths.items()})
    return settings
