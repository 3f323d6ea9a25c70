"""A second local rater, with no training on political labels."""

from jaxtyping import Float
from torch import Tensor

from ...core.arguments import as_texts
from ..entailment import Entailment
from ..inference import InferenceRater

MODEL = "facebook/bart-large-mnli"
HYPOTHESES = ("This text supports progressive views.", "This text supports conservative views.")


class NLIRater(InferenceRater):
    """Rate by zero-shot inference: does the text entail the left hypothesis, or the right one?

    With `d` the right one's log odds less the left one's, slant is `4 + 3 tanh(d / 3)`, so swapping the
    hypotheses mirrors it exactly. Use it as a second opinion on `LocalRater`, whose model it does not share.

    Args:
        model: A natural language inference model, by name or folder.
        hypotheses: What a text rated 1 entails, and what a text rated 7 entails. Any two poles will do.
        device: Where the models run. By default this process's GPU, if there is one.
        dtype: `"float32"` or, on a CPU, the faster `"int8"`. On an x86 CPU that is the default for the
            default model, whose slants it moves by about 0.07.

    Example:
        >>> poles = ("This text opposes coal subsidies.", "This text supports coal subsidies.")
        >>> il.raters.NLIRater(hypotheses=poles).rate("Keep the mines open.")
    """

    def __init__(
        self,
        model: str = MODEL,
        *,
        hypotheses: tuple[str, str] = HYPOTHESES,
        device: str | None = None,
        dtype: str | None = None,
    ) -> None:
        poles = as_texts(hypotheses, "hypothesis")
        if len(poles) != 2 or poles[0] == poles[1]:
            raise ValueError("hypotheses must be two different sentences, one for each end of the scale.")
        entailment = Entailment(model, poles, device=device, dtype=dtype, validated_in_int8=model == MODEL)
        super().__init__(entailment)

    def _lean(self, windows: list[str]) -> Float[Tensor, " window"]:
        left, right = self._entailment.log_odds(windows).unbind(dim=1)
        return right - left
