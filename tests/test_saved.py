"""Files that a release saved, from tiny random models, still open and give what they gave."""

import json
from pathlib import Path

import pytest
import torch

import ideology_lens as il

Z = torch.linspace(-1, 1, 2 * 3 * 8 * 8).view(2, 3, 8, 8).sin()


def outputs(folder):
    study, steering = (
        il.load_study(folder / "study.safetensors"),
        il.load_steering(folder / "steering.safetensors"),
    )
    return {
        "probes": il.load_probes(folder / "probes.safetensors").predict(Z).tolist(),
        "study": [study.spearman, study.predictions["prediction"].sum(), *study.probes.predict(Z).tolist()],
        "steering": [*steering.edges, *(float(shift.sum()) for shift in steering.shift(-0.5).values())],
        "space": il.load_space(folder / "space.safetensors").position(["the wind", "an eagle"]).tolist(),
    }


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).with_name("saved").iterdir()), ids=lambda path: path.name
)
def test_a_released_format_opens(folder):
    expected = json.loads((folder / "outputs.json").read_text())
    assert outputs(folder) == {name: pytest.approx(values, abs=1e-4) for name, values in expected.items()}
