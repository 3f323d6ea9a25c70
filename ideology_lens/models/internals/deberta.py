"""DeBERTa's attention for inference, without the work that Hugging Face repeats in every forward pass.

Hugging Face projects all 512 relative-position embeddings in each layer of each pass, copies them for each
row, and multiplies every token by all of them. For sentences that is about a third of the time. The results
here are the same up to rounding. See He et al. (2021), https://arxiv.org/abs/2006.03654, equation 4.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from einops import einsum, rearrange
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

ByDistance = Float[Tensor, "head distance d_head"]


def speed_up_deberta(network: nn.Module) -> None:
    """Change any DeBERTa-v2 or -v3 in a network, which must not be trained afterwards. Its weights stay."""
    for layers in _deberta_layers(network):
        for layer in layers:
            layer.attention.self.forward = _Attention(layer.attention.self)


def keep_only_first_token(network: nn.Module) -> None:
    """Let the last layer of a sped-up DeBERTa compute only the first token, which a classifier reads."""
    for layers in _deberta_layers(network):
        if len(layers) > 1:  # a convolution may follow the first layer, and needs all of it
            layers[-1].register_forward_pre_hook(_query_first_token, with_kwargs=True)


def _deberta_layers(network: Any) -> Iterator[Any]:
    """The layers of each DeBERTa whose attention is set up as in the published checkpoints."""
    for module in network.modules():
        if type(module).__name__ == "DebertaV2Model":
            attention = module.encoder.layer[0].attention.self
            has_both_terms = set(attention.pos_att_type) == {"c2p", "p2c"}
            if attention.relative_attention and attention.share_att_key and has_both_terms:
                yield module.encoder.layer


def _query_first_token(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    hidden_states = args[0]
    return args, {**kwargs, "query_states": hidden_states[:, :1]}


class _Attention:
    """Stands in for `DisentangledSelfAttention.forward`."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.projected: tuple[ByDistance, ByDistance] | None = None

    def __call__(
        self,
        hidden_states: Float[Tensor, "batch key d_model"],
        attention_mask: Int[Tensor, "batch 1 key key"],
        output_attentions: bool,
        *,
        query_states: Float[Tensor, "batch query d_model"] | None,
        relative_pos: Int[Tensor, "1 key key"],
        rel_embeddings: Float[Tensor, "distance d_model"],
    ) -> tuple[Float[Tensor, "batch query d_model"], None]:
        query_states = hidden_states if query_states is None else query_states
        n_queries = query_states.shape[1]
        query = self._by_head(self.module.query_proj(query_states))
        key = self._by_head(self.module.key_proj(hidden_states))
        value = self._by_head(self.module.value_proj(hidden_states))

        # Three terms are summed (content to content, content to position, position to content), hence the 3.
        scale = 1 / math.sqrt(3 * query.shape[-1])
        bias = scale * self._position_scores(query, key, relative_pos[0, :n_queries], rel_embeddings)
        bias.masked_fill_(attention_mask[:, :, :n_queries] == 0, torch.finfo(bias.dtype).min)
        z = scaled_dot_product_attention(query, key, value, attn_mask=bias, scale=scale)
        return rearrange(z, "batch head query d_head -> batch query (head d_head)"), None

    def _position_scores(
        self,
        query: Float[Tensor, "batch head query d_head"],
        key: Float[Tensor, "batch head key d_head"],
        distances: Int[Tensor, "query key"],
        embeddings: Float[Tensor, "distance d_model"],
    ) -> Float[Tensor, "batch head query key"]:
        if self.projected is None:
            self.projected = (
                self._by_head(linear(embeddings, self.module.query_proj.weight, self.module.query_proj.bias)),
                self._by_head(linear(embeddings, self.module.key_proj.weight, self.module.key_proj.bias)),
            )
        span = self.module.pos_ebd_size
        index = (distances + span).clamp(0, 2 * span - 1)
        # A text of n tokens has only 2n - 1 distances.
        first, last = map(int, index.aminmax())
        position_query, position_key = (part[:, first : last + 1] for part in self.projected)
        index = (index - first).expand(*query.shape[:2], -1, -1)

        pattern = "batch head pos d_head, head distance d_head -> batch head pos distance"
        content_to_position = einsum(query, position_key, pattern).gather(-1, index)
        position_to_content = einsum(key, position_query, pattern).gather(-1, index.mT).mT
        return content_to_position + position_to_content

    def _by_head(self, states: Float[Tensor, "... pos d_model"]) -> Float[Tensor, "... head pos d_head"]:
        n_heads = self.module.num_attention_heads
        return rearrange(states, "... pos (head d_head) -> ... head pos d_head", head=n_heads)
