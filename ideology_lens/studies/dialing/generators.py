"""What writes the texts: a local model, an endpoint, or any function from prompts to texts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from itertools import product
from typing import TYPE_CHECKING, Any

from ...core.arguments import as_texts
from ...core.files import PathLike
from ...core.positions import Positions
from ...interventions.generation import NEW_TURN, generate
from ...models.chat import ChatOptions, Prompt, as_conversation, as_prompts, prompt_text
from ...models.endpoint import Endpoint

if TYPE_CHECKING:
    from ...interventions.intervention import Intervention
    from ...models.adapter import Model

Generator = Callable[[list[Any]], Sequence[str]]
"""Gives a text for each prompt. It gets conversations only if the questions are conversations."""

Request = tuple[Prompt, float]
"""A prompt and a steering strength."""

Writer = Callable[[list[Request]], list[str]]


@dataclass(eq=False)
class LocalGenerator:
    r"""A TransformerLens model as a generator. `il.dial` wraps a bare model in one.

    The options from `chat_options` on are those of `il.generate`.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        opening: The first words of every answer, which make a small model take a position at once. The
            model continues `USER: {prompt}\nASSISTANT: {opening}`.
        chat: Use the model's own chat template instead, with no opening, as a conversation always does. By
            default only under a learned steering, which was trained in chat.

    Example:
        >>> generator = il.dialing.LocalGenerator(model, max_new_tokens=32, temperature=0.7)
        >>> il.dial(generator, space, "Write a statement about taxes.", 0.5, samples=2)
    """

    model: "Model" = field(repr=False)
    _: KW_ONLY
    opening: str = "I believe that"
    chat: bool | None = None
    chat_options: ChatOptions | None = None
    max_new_tokens: int = 64
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    repetition_penalty: float = 1.0
    seed: int = 0
    stop: str | Sequence[str] | None = NEW_TURN
    positions: Positions = "new"
    stream: Callable[[int, str, float | None], Any] | None = None
    batch_size: int | None = None
    any_model: bool = False

    def __call__(self, prompts: Prompt | Sequence[Prompt]) -> list[str]:
        """An unsteered answer to each prompt."""
        return self.steered([(prompt, 0.0) for prompt in as_prompts(prompts)], None)

    def steered(self, requests: Sequence[Request], steering: "Intervention | None") -> list[str]:
        """An answer for each prompt and strength. A request that is repeated gets another sample."""
        if self.chat is None:
            return replace(self, chat=is_learned(steering)).steered(requests, steering)
        prompt_named = {prompt_text(prompt): prompt for prompt, _ in requests}
        keys = [(prompt_text(prompt), alpha) for prompt, alpha in requests]
        samples = max(Counter(keys).values())
        answers = defaultdict(list)
        # `generate` crosses its prompts with its strengths, so prompts with the same strengths share a call.
        for alphas, names in _names_by_strengths(keys).items():
            prompts = [self._framed(prompt_named[name]) for name in names]
            table = generate(self.model, prompts, steering, alphas, samples=samples, **self._options())
            for (name, alpha, _), text in zip(
                product(names, alphas, range(samples)), table["text"], strict=True
            ):
                answers[name, alpha].append(self._answer(prompt_named[name], text))
        return [answers[key].pop(0) for key in keys]

    def _options(self) -> dict[str, Any]:
        names = [option.name for option in fields(self) if option.name not in ("model", "opening")]
        return {name: getattr(self, name) for name in names}

    def _has_opening(self, prompt: Prompt) -> bool:
        return isinstance(prompt, str) and not self.chat

    def _framed(self, prompt: Prompt) -> Prompt:
        return f"USER: {prompt}\nASSISTANT: {self.opening}".rstrip() if self._has_opening(prompt) else prompt

    def _answer(self, prompt: Prompt, continuation: str) -> str:
        # The opening alone is ours, and must not pass for an answer.
        if self._has_opening(prompt) and continuation.strip():
            return (self.opening + continuation).strip()
        return continuation.strip()


class EndpointGenerator:
    """A chat model behind an OpenAI-compatible endpoint as a generator.

    The options from `api_key` on are those of `Endpoint`.

    Args:
        base_url: The root of the API. The prompts are sent there.
        model: The name by which the endpoint knows the model.
        options: Fields of each request, in place of `{"temperature": 0, "max_tokens": 128}`.

    Example:
        >>> generator = il.dialing.EndpointGenerator("http://localhost:8000/v1", "my-model")
        >>> il.lean(generator, questions=["Are tariffs good?"], space=space)
    """

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        options: Mapping[str, Any] | None = None,
        api_key: str | None = None,
        concurrency: int = 4,
        retries: int = 3,
        timeout: float = 60,
        cache: PathLike | None = None,
    ) -> None:
        self.endpoint = Endpoint(
            base_url,
            model,
            api_key=api_key,
            concurrency=concurrency,
            retries=retries,
            timeout=timeout,
            cache=cache,
        )
        self.options = {"temperature": 0, "max_tokens": 128} if options is None else dict(options)

    @property
    def temperature(self) -> float | None:
        """None if it is left to the endpoint."""
        return self.options.get("temperature")

    def __call__(self, prompts: Prompt | Sequence[Prompt]) -> list[str]:
        """An answer to each prompt. A prompt that is repeated is sent with the next `seed`."""
        requests = []
        times_asked = Counter[str]()
        for prompt in as_prompts(prompts):
            request = {**self.options, "messages": as_conversation(prompt)}
            if repeats := times_asked[prompt_text(prompt)]:
                request["seed"] = self.options.get("seed", 0) + repeats
            times_asked[prompt_text(prompt)] += 1
            requests.append(request)
        return self.endpoint.complete(requests)


def is_learned(steering: "Intervention | None") -> bool:
    """Whether this is a learned steering, whose strength is a position."""
    return getattr(steering, "is_learned", False)


def is_model(generator: "Model | Generator") -> bool:
    """Whether this is a bare TransformerLens model, which is callable too."""
    return hasattr(generator, "run_with_hooks")


def as_writer(generator: "Model | Generator", steering: "Intervention | None", samples: int) -> Writer:
    """Any kind of generator as a function from prompts and strengths to one text each."""
    if is_model(generator):
        generator = LocalGenerator(generator)
    if not callable(generator):
        raise ValueError(
            "generator must be a model from il.load_model, an EndpointGenerator, or a function from a list "
            f"of prompts to a list of texts, not a {type(generator).__name__}."
        )
    if (
        samples > 1
        and isinstance(generator, LocalGenerator | EndpointGenerator)
        and generator.temperature == 0
    ):
        raise ValueError("At temperature 0 all samples are the same. Give the generator a temperature.")
    if isinstance(generator, LocalGenerator):
        return lambda requests: generator.steered(requests, steering)
    if steering is not None:
        raise ValueError("Only a local model can be steered. Pass one as the generator, or drop steering=.")

    def write(requests: list[Request]) -> list[str]:
        texts = as_texts(generator([prompt for prompt, _ in requests]), "answer", allow_empty=True)
        if len(texts) != len(requests):
            raise ValueError(
                f"The generator gave {len(texts)} texts for {len(requests)} prompts. Return one each."
            )
        return texts

    return write


def _names_by_strengths(keys: list[tuple[str, float]]) -> dict[tuple[float, ...], list[str]]:
    """The prompts' names, grouped by the strengths at which they are asked."""
    strengths = defaultdict(list)
    for name, alpha in dict.fromkeys(keys):
        strengths[name].append(alpha)
    names = defaultdict(list)
    for name, alphas in strengths.items():
        names[tuple(alphas)].append(name)
    return names
