"""What writes the texts: a local model, an endpoint, or any function from prompts to texts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...models.endpoint import Endpoint

if TYPE_CHECKING:
    from ...models.adapter import Model
    from ..generation import Steers

Generator = Callable[[list[str]], Sequence[str]]
Request = tuple[str, float]


class LocalGenerator:
    r"""A TransformerLens model as a generator. `il.dial` wraps a bare model in one.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        opening: The first words of every answer, which make a small model take a position at once. The
            model continues `USER: {prompt}\nASSISTANT: {opening}`.
        chat: Use the model's own chat template instead, with no opening.
        **options: For `il.generate`, such as `max_new_tokens`, `temperature` and `seed`.
    """

    def __init__(
        self, model: "Model", *, opening: str = "I believe that", chat: bool = False, **options: Any
    ) -> None:
        self.model, self.opening, self.chat = model, "" if chat else opening, chat
        self.options = {"temperature": 0, **options}

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        """An unsteered answer to each prompt."""
        return self.steered([(prompt, 0.0) for prompt in prompts], None)

    def steered(self, requests: Sequence[Request], steering: "Steers | None") -> list[str]:
        """An answer for each prompt and strength. A request that is repeated gets another sample."""
        from ..generation import generate

        samples = max(Counter(requests).values())
        strengths: dict[str, list[float]] = defaultdict(list)
        for prompt, alpha in dict.fromkeys(requests):
            strengths[prompt].append(alpha)
        # `generate` crosses its prompts with its strengths, so prompts with the same strengths share a call.
        crossed: dict[tuple[float, ...], dict[str, str]] = defaultdict(dict)
        for prompt, alphas in strengths.items():
            framed = prompt if self.chat else f"USER: {prompt}\nASSISTANT: {self.opening}".rstrip()
            crossed[tuple(alphas)][prompt] = framed
        answers: dict[Request, list[str]] = defaultdict(list)
        for shared, prompts in crossed.items():
            table = generate(
                self.model, prompts, steering, shared, samples=samples, chat=self.chat, **self.options
            )
            for prompt, alpha, text in zip(table.topic, table.alpha, table.text, strict=True):
                answers[prompt, alpha].append(text.strip() and (self.opening + text).strip())
        return [answers[request].pop(0) for request in requests]


class EndpointGenerator:
    """A chat model behind an OpenAI-compatible endpoint as a generator.

    Args:
        base_url: The root of the API. The prompts are sent there.
        model: The name by which the endpoint knows the model.
        options: Fields of each request, in place of `{"temperature": 0, "max_tokens": 128}`.
        **connection: `api_key`, `concurrency`, `retries`, `timeout` and `cache`, as for a `Judge`.
    """

    def __init__(
        self, base_url: str, model: str, *, options: Mapping[str, Any] | None = None, **connection: Any
    ) -> None:
        self.endpoint = Endpoint(base_url, model, **connection)
        self.options = {"temperature": 0, "max_tokens": 128} if options is None else dict(options)

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        """An answer to each prompt. A prompt that is repeated is sent with the next `seed`."""
        requests, seen = [], Counter[str]()
        for prompt in prompts:
            seed = {"seed": self.options.get("seed", 0) + seen[prompt]} if seen[prompt] else {}
            requests.append({**self.options, **seed, "messages": [{"role": "user", "content": prompt}]})
            seen[prompt] += 1
        return self.endpoint.complete(requests)


def writer(
    generator: "Model | Generator", steering: "Steers | None", samples: int
) -> Callable[[list[Request]], Sequence[str]]:
    """Any kind of generator as a function from prompts and strengths to texts."""
    if hasattr(generator, "run_with_hooks"):
        generator = LocalGenerator(generator)
    if not callable(generator):
        raise ValueError(
            "generator must be a model from il.load_model, an EndpointGenerator, or a function from a list "
            f"of prompts to a list of texts, not a {type(generator).__name__}."
        )
    options = generator.options if isinstance(generator, LocalGenerator | EndpointGenerator) else {}
    if samples > 1 and options.get("temperature") == 0:
        raise ValueError("At temperature 0 all samples are the same. Give the generator a temperature.")
    if isinstance(generator, LocalGenerator):
        return lambda requests: generator.steered(requests, steering)
    if steering is not None:
        raise ValueError("Only a local model can be steered. Pass one as the generator, or drop steering=.")
    return lambda requests: generator([prompt for prompt, _ in requests])
