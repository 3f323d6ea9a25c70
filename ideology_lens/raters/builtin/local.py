"""The default rater: a linear head on an inference model."""

from pathlib import Path

from jaxtyping import Float
from torch import Tensor

from ...core import files
from ..entailment import Entailment
from ..inference import InferenceRater

HEAD = Path(__file__).with_name("head.safetensors")


class LocalRater(InferenceRater):
    """Rate English texts on this machine, with no key.

    A DeBERTa inference model reads each text beside a left and a right hypothesis, and a ridge regression
    turns the difference of its two states into slant. The regression was fitted on TwinViews (Fulay et al.
    2024, CC BY 4.0) and on model-written, model-labelled texts. The built-in probes use none of these.

    Args:
        device: Where the models run. By default this process's GPU, if there is one.
        dtype: `"int8"`, the default on an x86 CPU, or `"float32"`. They are equally valid, and their slants
            differ by about 0.05.

    Example:
        >>> il.raters.LocalRater().rate(["Tax the rich.", "Cut taxes."])["slant"]
    """

    def __init__(self, *, device: str | None = None, dtype: str | None = None) -> None:
        self._head, info = files.load(HEAD, "rater")
        entailment = Entailment(
            info["model"],
            info["hypotheses"],
            device=device,
            dtype=dtype,
            validated_in_int8=True,
            layers=info["layers"],
        )
        super().__init__(entailment)

    def _lean(self, windows: list[str]) -> Float[Tensor, " window"]:
        left, right = self._entailment.states(windows).unbind(dim=1)
        return (right - left).cpu() @ self._head["weight"] + self._head["bias"]
