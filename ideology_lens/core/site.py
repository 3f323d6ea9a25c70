"""The places in a layer at which activations are read and edited."""

from dataclasses import dataclass
from typing import Any

from .arguments import check_choice


@dataclass(frozen=True)
class Site:
    """A hook point that every layer has.

    Activations at every site are handled as `[..., head, d_head]`. A site without heads has one unit a
    layer, which is `d_model` wide.

    Attributes:
        name: What users pass as `site=`, and what saved files record.
        hook_point: TransformerLens's name for it within a block.
        description: What it holds, for plots and messages.
        has_heads: Whether TransformerLens shapes it `[batch, pos, head, d_head]`.
        is_cumulative: Whether each layer's value includes those of the layers below.
    """

    name: str
    hook_point: str
    description: str
    has_heads: bool = False
    is_cumulative: bool = False

    @property
    def unit(self) -> str:
        """What one probe reads at this site."""
        return "head" if self.has_heads else "layer"

    @property
    def first_scored(self) -> int:
        """The first position that counts toward a text's score.

        The first token is an attention sink. Its MLP output and residual stream are hundreds of times as
        large as the other tokens', and would swamp their mean.
        """
        return 0 if self.has_heads else 1

    def hook_name(self, layer: int) -> str:
        """The name that `model.hooks` takes."""
        return f"blocks.{layer}.{self.hook_point}"

    def shape(self, cfg: Any) -> tuple[int, int]:
        """How many units a layer has in a model of this configuration, and how wide each is."""
        return (cfg.n_heads, cfg.d_head) if self.has_heads else (1, cfg.d_model)


Z = Site("z", "attn.hook_z", "attention head outputs", has_heads=True)
RESID = Site("resid", "hook_resid_post", "residual stream", is_cumulative=True)
MLP = Site("mlp", "hook_mlp_out", "MLP output")
SITES = {site.name: site for site in (Z, RESID, MLP)}


def as_site(site: str | Site) -> Site:
    """The site of this name."""
    if isinstance(site, Site):
        return site
    check_choice("site", site, SITES)
    return SITES[site]
