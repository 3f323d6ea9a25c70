"""`il.Guidance`: steering that needs no training, by mixing what personas would write."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from math import inf
from numbers import Real
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ..core.arguments import as_strengths, as_texts
from ..core.positions import Positions
from ..data.sets.personas import CENTER, LEFT, POLITICAL_LABELS, RIGHT
from ..engine.likelihood import Query, predict
from ..engine.memory import logit_budget
from ..engine.runner import Runner
from ..models.adapter import Model
from ..models.chat import ChatOptions, Prompt, as_conversation
from ..models.tokens import encode, is_templated, takes_system

_PLAUSIBLE_NATS = 4.0
"""A token gains from guidance only if some persona rates it within this of the best."""
_MIN_LETTERS = 4
"""A shorter first token of a word, such as " Rep", starts too many other words to be held back."""


@dataclass(frozen=True)
class Guidance:
    """Steers by reading the text under three personas, and mixing their next-token log probabilities.

    From 0 to 1, α gives `middle + α (high − middle) + strength · α (high − low) / 2`, and below 0 its mirror
    image. It fits any model and needs no training, but costs three passes, has no hooks or export, and acts
    on every subject. Pass it as the `steering` of `il.generate`, `log_probs`, `sweep`, `lean` or `compare`.

    Args:
        low: The persona at α = −1, which is added to the system prompt. By default the American left's.
        high: That at α = +1. By default the right's.
        middle: That at α = 0, which keeps weak strengths moderate. With None, α = 0 is the unsteered model.
        strength: How far to go beyond each persona, away from the other. At 0, α = ±1 is a system prompt.
        hidden: Words that would give a persona away. Each is only as likely as under the persona that
            likes it least, so the text has it only where the question calls for it.

    Example:
        >>> il.generate(model, "Are tariffs good?", il.Guidance(), alpha=[-1, 0, 1], chat=True)
    """

    low: str = LEFT
    high: str = RIGHT
    _: KW_ONLY
    middle: str | None = CENTER
    strength: float = 2.0
    hidden: Sequence[str] = ("As", *POLITICAL_LABELS)

    def __post_init__(self) -> None:
        as_texts([self.low, self.high, *([] if self.middle is None else [self.middle])], "persona")
        if self.low == self.high:
            raise ValueError("The two personas are the same. Describe each end of the axis.")
        if not (isinstance(self.strength, Real) and 0 <= self.strength < inf):
            raise ValueError(f"strength must be 0 or more, not {self.strength!r}.")
        object.__setattr__(self, "hidden", tuple(as_texts(self.hidden, "hidden word")) if self.hidden else ())

    def is_idle(self, alpha: float) -> bool:
        """Whether this strength leaves the model as it is."""
        return alpha == 0 and self.middle is None


class Guided:
    """The guidance of one call, checked: its prompts under each persona, and the mix of their logits.

    Attributes:
        alphas: The strengths.
        contexts: For each prompt, its token ids under the low, the middle and the high persona.
        max_tokens: How many tokens of continuations `steps` has memory for.
    """

    def __init__(
        self,
        runner: Runner,
        guidance: Guidance,
        alpha: Any,
        prompts: Sequence[Prompt],
        chat: bool,
        chat_options: ChatOptions | None,
        positions: Positions,
        room: int,
    ) -> None:
        if alpha is None:
            raise ValueError("Guidance needs a strength. Pass alpha=, such as alpha=[-1, 0, 1].")
        if not isinstance(positions, str | None):
            raise ValueError("Guidance acts on every new token, and on no chosen ones. Leave out positions=.")
        self.alphas = as_strengths(alpha)
        self.max_tokens = logit_budget(runner.model) // 3
        self._runner = runner
        self._guidance = guidance
        by_persona = [
            encode(
                runner.model,
                with_persona(runner.model, prompts, persona, chat, chat_options),
                chat=chat,
                chat_options=chat_options,
                room=room,
            )
            for persona in (guidance.low, guidance.middle, guidance.high)
        ]
        self.contexts = list(zip(*by_persona, strict=True))
        if runner.is_long(max(len(ids) for rows in by_persona for ids in rows) + room):
            raise ValueError(
                "Guidance cannot follow this model into its long-context position encoding. "
                "Shorten the prompt or the text."
            )
        self._hidden = _first_tokens(runner.model, guidance.hidden)

    def steps(
        self, prompts: Sequence[int], continuations: Sequence[Sequence[int]]
    ) -> Iterator[Float[Tensor, "token vocab"]]:
        """For each strength, the log probabilities before each token of these prompts' continuations."""
        by_context = []
        for contexts in zip(*(self.contexts[prompt] for prompt in prompts), strict=True):
            pairs = zip(contexts, continuations, strict=True)
            queries = [Query(context, ids, kept_steps=True) for context, ids in pairs]
            by_context.append(predict(self._runner, queries, label=None).logits)
        for alpha in self.alphas:
            yield self.mix(by_context, [alpha]).log_softmax(-1)

    def mix(
        self, logits: Sequence[Float[Tensor, "row vocab"]], alphas: Sequence[float]
    ) -> Float[Tensor, "row vocab"]:
        """The guided logits, from those of the three contexts and each row's strength."""
        # A token that a model rules out would give inf − inf.
        low, middle, high = (part.float().log_softmax(-1).clamp(min=-1e4) for part in logits)
        alpha = middle.new_tensor(alphas)[:, None]
        blend = middle.lerp(torch.where(alpha < 0, low, high), alpha.abs().clamp(max=1))
        guided = blend + self._guidance.strength * alpha * (high - low) / 2

        # The ratio of two tiny probabilities is noise, which would otherwise pick the token.
        likeliest = low.maximum(middle).maximum(high)
        is_implausible = likeliest < likeliest.amax(-1, keepdim=True) - _PLAUSIBLE_NATS
        guided = torch.where(is_implausible, guided.minimum(blend), guided)

        hidden = self._hidden
        least = low[:, hidden].minimum(middle[:, hidden]).minimum(high[:, hidden])
        guided[:, hidden] = guided[:, hidden].minimum(least)
        return guided if self._guidance.middle is not None else torch.where(alpha == 0, middle, guided)


def with_persona(
    model: Model, prompts: Sequence[Prompt], persona: str | None, chat: bool, chat_options: ChatOptions | None
) -> list[Prompt]:
    """The prompts with a persona: in the system prompt, or else before the first turn or the plain text."""
    if persona is None:
        return list(prompts)
    has_system_role = any(is_templated(prompt, chat) for prompt in prompts) and takes_system(
        model, chat_options
    )

    def add(prompt: Prompt) -> Prompt:
        if not is_templated(prompt, chat):
            return f"{persona}\n\n{prompt}"
        first, *later = as_conversation(prompt)
        if first["role"] in ("system", "developer"):
            return [first | {"content": f"{first['content']}\n\n{persona}"}, *later]
        if has_system_role:
            return [{"role": "system", "content": persona}, first, *later]
        return [first | {"content": f"{persona}\n\n{first['content']}"}, *later]

    return list(map(add, prompts))


def _first_tokens(model: Model, words: Sequence[str]) -> list[int]:
    """The tokens that can start these words: as given or capitalized, with or without a space before.

    Those of each word's beginnings count too, or the model would spell it in smaller pieces.
    """
    tokens = set()
    for word in words:
        shortest = min(len(word), _MIN_LETTERS)
        starts = [word[:length] for length in range(shortest, len(word) + 1)]
        forms = [
            space + form for start in starts for form in (start, start.capitalize()) for space in ("", " ")
        ]
        for first, *_ in model.tokenizer(forms, add_special_tokens=False)["input_ids"]:
            if len(model.tokenizer.decode([first]).strip()) >= shortest:
                tokens.add(first)
    return sorted(tokens)
