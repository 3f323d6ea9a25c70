"""`il.capture`: activations for many prompts."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..core.arguments import check_choice
from ..core.cache import TENSOR, Cache
from ..core.files import PathLike
from ..core.site import RESID, Z, as_site
from ..models.adapter import Model, network_of
from ..models.chat import ChatOptions, Prompt, as_prompts
from ..models.internals.hooks import has_global_hooks, has_patched_forward
from ..models.tokens import check_chat_options, encode, is_templated
from .activations import Activations
from .reading import check_layers, read_means
from .runner import Runner, as_runner
from .source import Source

SHARD_ROWS = 256


def capture(
    model: Model,
    prompts: Prompt | Iterable[Prompt],
    *,
    site: str = "z",
    pool: str = "last",
    layers: Iterable[int] | None = None,
    chat: bool = False,
    chat_options: ChatOptions | None = None,
    residual: bool = False,
    cache: PathLike | None = None,
    batch_tokens: int | None = None,
) -> Activations:
    """Read the activations of each prompt at a site, in float32 on the model's device.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: Strings or conversations.
        site: `"z"` for every attention head's output, `"resid"` for the residual stream after each layer,
            or `"mlp"` for the MLP's output. The last two come as one head that is `d_model` wide.
        pool: `"last"` for the last token, or `"mean"` for the mean over all of a prompt's tokens.
        layers: The layers to keep, in this order. The model runs no deeper than they need.
        chat: Put each string into the model's chat template, as a user's turn.
        chat_options: Variables for the chat template.
        residual: The same as `site="resid"`.
        cache: A folder that keeps each prompt's result, for the same weights, precision and token ids.
            A call that is interrupted resumes from it, and several processes share the work through it.
        batch_tokens: The tokens in a batch: by default 1,024 on a CPU, and what memory allows on a GPU.

    Returns:
        A tensor `[prompt, layer, head, d_head]` that remembers these options, so that probes fitted on it
        read later prompts in the same way.

    Example:
        >>> z = il.capture(model, ["Taxes are too high.", "Tax the rich."], pool="mean")
    """
    check_choice("pool", pool, ("last", "mean"))
    if residual and site not in (Z.name, RESID.name):
        raise ValueError(f"residual=True means site='resid', not site={site!r}. Pass only one of them.")
    where = RESID if residual else as_site(site)
    runner = Runner(model)
    listed = as_prompts(prompts)
    check_chat_options(listed, chat, chat_options)
    rows = encode(model, listed, chat=chat, chat_options=chat_options)
    layers = check_layers(model, layers)
    shape = where.shape(model.cfg)

    def compute(numbers: Iterable[int]) -> Tensor:
        some = [rows[number] for number in numbers]
        wanted = [range(len(ids)) if pool == "mean" else [-1] for ids in some]
        return read_means(runner, some, wanted, where, layers, batch_tokens)

    entries = model_cache(runner, cache, "capture", layers, pool, where.name)
    if entries.folder is None:
        z = compute(range(len(rows)))
    else:
        z = torch.empty(len(rows), len(layers), *shape, device=runner.device)
        for row, found in enumerate(entries.many(len(rows), rows.__getitem__, compute, TENSOR, SHARD_ROWS)):
            z[row] = found
    in_chat = all(is_templated(prompt, chat) for prompt in listed)
    options = dict(chat_options) if chat_options else None
    source = Source(layers, None, *shape, None, pool, in_chat, where.name, options)
    return Activations.of(z, source.of(runner))


def model_cache(model: Model | Runner, folder: PathLike | None, *facts: Any) -> Cache:
    """A cache whose entries are reused only with these very weights and settings.

    Nothing can tell what a hook or a patched `forward` does, so while the model has one, the cache is idle.
    """
    if folder is None:
        return Cache(None)
    runner = as_runner(model)
    if runner.is_hooked or has_global_hooks() or has_patched_forward(network_of(runner.model)):
        return Cache(None)
    return Cache(folder, runner.state.checksum(), *facts)
