"""The model card of an export, which says what was steered and how far."""

from pathlib import Path

from huggingface_hub import ModelCard, ModelCardData

from ..models.adapter import Model
from ..models.origin import checkpoint_of, revision_of
from .export_formats import Format
from .steering import Steering

_TEMPLATE = """---
{{ card_data }}
---

# Steered to α = {{ "%+g" % alpha }}

**Its outputs are deliberately slanted**, by activation steering with
`ideology-lens`. A positive α moves toward the high end of the steering's axis, which for politics is the
right, and a negative α toward the low end, the left. Tell those who read its texts.

{{ usage }}

| | |
|---|---|
| base model | `{{ base }}`{% if revision %}, revision `{{ revision }}`{% endif %} |
| steering | `{{ steering.direction }}`, on the {{ steering.site.description }} at all positions |
| layers | {{ steering.terms | join(", ") }} |
| strength | α = {{ "%+g" % alpha }}. {{ scale }} |
| check | Reloaded, its logits on one sentence were within {{ "%.1e" % error }} of the hooks'. \
The steering moves them by {{ "%.1e" % effect }}. Both are shares of their length. |
{% if steering.gate is not none %}
The steering had a topic gate, which these files cannot hold. **They steer every subject**, and may change
answers about facts that the gated steering leaves alone.
{% endif %}
The base model's licence applies.
"""


def model_card(
    model: Model, steering: Steering, alpha: float, writer: Format, *, error: float, effect: float
) -> ModelCard:
    """The card, with the `error` of the reloaded files and the `effect` of the steering on the logits."""
    base = checkpoint_of(model)
    is_local = Path(base).exists()  # a card gets published, and a path says nothing to its readers
    scale = "The steering is not calibrated, so α multiplies it as it is."
    if steering.edges:
        scale = "α = −1 and +1 are the calibrated ends, at raw strengths {:.3g} and {:+.3g}.".format(
            *steering.edges
        )
        if abs(alpha) > 1:
            scale += " **This export lies beyond them.**"
    data = ModelCardData(
        base_model=None if is_local else base,
        library_name=writer.library,
        tags=["activation-steering", "ideology-lens"],
    )
    return ModelCard.from_template(
        data,
        template_str=_TEMPLATE,
        base=(Path(base).name if is_local else base) or "unnamed",
        revision=revision_of(model),
        steering=steering,
        alpha=alpha,
        scale=scale,
        usage=writer.usage,
        error=error,
        effect=effect,
    )
