"""The three forms of an export. Each refuses what it cannot hold, writes its files and runs them again."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Float
from safetensors.torch import save_file
from torch import Tensor, nn

from ..core.site import RESID, Site, Z
from ..engine.likelihood import Query, predict
from ..engine.runner import Runner
from ..models.adapter import Model, dtype_of, network_of
from ..models.fine_tunes import import_peft
from ..models.internals.sharing import adapter_layers
from ..models.internals.tokenizer import as_published
from ..models.internals.unwrapping import empty_network, plain_config, with_weights
from ..models.origin import checkpoint_of, revision_of
from .axes import Axes
from .steering import Steering

Logits = Float[Tensor, "pos vocab"]

# The last linear layer of attention and of the MLP, by the names that architectures give them.
_ATTENTION_OUTPUT = re.compile(
    r"(?:^|\.)(\d+)\.(?:self_)?(?:attn|attention)\.(?:o_proj|dense|c_proj|out_proj)$"
)
_MLP_OUTPUT = re.compile(r"(?:^|\.)(\d+)\.(?:mlp\.)?(?:down_proj|dense_4h_to_h|c_proj|fc2|fc_out)$")
_SHARD_SIZE = "2GB"  # a shard may be copied while it is written
_NO_OUTPUT_BIAS_IN_VLLM = ("qwen3", "qwen3_moe", "olmo2", "olmo3")
"""vLLM's own code for these model types builds `o_proj` with `bias=False`, whatever the config says."""


class Format(ABC):
    """One form of export, for one model.

    Attributes:
        library: The `library_name` of the model card.
        usage: What the card says about loading the files, in Markdown.
    """

    library: str
    usage: str

    @abstractmethod
    def __init__(self, model: Model, steering: Steering) -> None:
        """Refuse a model or a steering that this format cannot hold."""

    @abstractmethod
    def write(self, folder: Path, steering: Steering, alpha: float) -> None:
        """Write the steering at this strength into an empty folder."""

    @abstractmethod
    def reloaded_logits(self, folder: Path, ids: list[int]) -> Logits:
        """What the written files compute."""


class Checkpoint(Format):
    """The whole model. A linear edit goes into `W_O`, and a shift into the bias that follows it."""

    library = "transformers"
    usage = "This is the whole steered model. Load it with `AutoModelForCausalLM.from_pretrained`."

    def __init__(self, model: Model, steering: Steering) -> None:
        self._model = model
        config = plain_config(model)
        text_config = config.get_text_config()
        site = steering.site
        shifted = _shifted_layers(steering)
        bias_switch = "attention_bias" if site.has_heads else "mlp_bias"
        if shifted and hasattr(text_config, bias_switch):
            setattr(text_config, bias_switch, True)
            self.usage += f" An engine that serves it must honour `{bias_switch}` in its configuration."
        if site == RESID and getattr(text_config, "residual_multiplier", 1) != 1:
            raise ValueError(
                "This architecture scales its MLP's output, so no bias adds to the residual stream."
            )
        self._empty = empty_network(model, config)
        self._names = _output_layers(self._empty, site, steering.constant_part())
        if any(
            getattr(self._empty.get_submodule(self._names[layer]), "bias", None) is None for layer in shifted
        ):
            raise _cannot_bake(self._empty, site)

        self._bypasses_vllm = bool(shifted) and site == Z and config.model_type in _NO_OUTPUT_BIAS_IN_VLLM
        if self._bypasses_vllm:
            self.usage += (
                " vLLM's own code for this architecture would ignore the bias that holds the steering, so "
                "`architectures` in `config.json` names vLLM's Transformers backend first. Leave it there."
            )

    def write(self, folder: Path, steering: Steering, alpha: float) -> None:
        """Write the weights, the configuration and the tokenizer."""
        network = with_weights(self._empty, self._model, dtype_of(self._model))
        maps = steering.linear(alpha)
        # The old weights are shared with the model, so they are replaced rather than edited.
        for layer, by_head in steering.constant_part(alpha).items():
            module = network.get_submodule(self._names[layer])
            shift = rearrange(by_head, "head d_head -> (head d_head)")
            if shift.any():
                added = _matrix(module) @ shift if steering.site.has_heads else shift
                module.bias = _plus(module.bias, added)
            if layer in maps:
                write, read = maps[layer]
                added = _matrix(module) @ write @ read
                module.weight = _plus(module.weight, added if isinstance(module, nn.Linear) else added.T)
        network.save_pretrained(folder, max_shard_size=_SHARD_SIZE)
        as_published(self._model.tokenizer).save_pretrained(folder)
        if (
            self._bypasses_vllm
        ):  # it takes the first name that it knows, and Hugging Face goes by `model_type`
            network.config.architectures = ["TransformersForCausalLM", type(network).__name__]
            network.config.save_pretrained(folder)

    def reloaded_logits(self, folder: Path, ids: list[int]) -> Logits:
        """On the CPU, since a GPU may have no room for a second copy."""
        network = type(self._empty).from_pretrained(
            folder, dtype=dtype_of(self._model), attn_implementation="eager"
        )
        return _logits(network, ids)


class Lora(Format):
    """A PEFT adapter on the attention output: `W_O (z + write read z) = W_O z + (W_O write) read z`."""

    library = "peft"
    usage = (
        "This is a LoRA adapter of the base model. Load it with `peft.PeftModel.from_pretrained` or vLLM's "
        "`--lora-modules`, or convert it with llama.cpp's `convert_lora_to_gguf.py`."
    )

    def __init__(self, model: Model, steering: Steering) -> None:
        if _shifted_layers(steering) or not steering.linear():
            raise ValueError(
                "This steering adds a constant vector, which a LoRA adapter cannot hold. Export one from "
                "Steering.learn, or use format='checkpoint', or format='gguf' for the residual stream."
            )
        if adapter_layers(network_of(model)):
            raise ValueError(
                "This model has an adapter of its own, which a second one would leave out. "
                "Use format='checkpoint', which merges it."
            )
        self._peft = import_peft()
        self._model = model
        self._network = with_weights(empty_network(model, plain_config(model)), model, dtype_of(model))
        self._names = _output_layers(self._network, Z, steering.linear())

    def write(self, folder: Path, steering: Steering, alpha: float) -> None:
        """Write `adapter_model.safetensors` and `adapter_config.json`."""
        maps = steering.linear(alpha)
        rank = max(len(read) for _, read in maps.values())
        tensors = {}
        for layer, (write, read) in maps.items():
            module = self._network.get_submodule(self._names[layer])
            missing = rank - len(read)  # servers take one rank for all layers
            prefix = f"base_model.model.{self._names[layer]}"
            tensors[f"{prefix}.lora_A.weight"] = nn.functional.pad(read, (0, 0, 0, missing)).contiguous()
            tensors[f"{prefix}.lora_B.weight"] = nn.functional.pad(_matrix(module) @ write, (0, missing))
        save_file(tensors, folder / "adapter_model.safetensors", metadata={"format": "pt"})
        config = self._peft.LoraConfig(
            task_type="CAUSAL_LM",
            base_model_name_or_path=checkpoint_of(self._model),
            revision=revision_of(self._model),
            target_modules=list(self._names.values()),
            r=rank,
            lora_alpha=rank,  # PEFT scales the product by lora_alpha / r
            fan_in_fan_out=not isinstance(module, nn.Linear),
            inference_mode=True,
        )
        config.save_pretrained(folder)

    def reloaded_logits(self, folder: Path, ids: list[int]) -> Logits:
        """Through PEFT, on the model's own weights."""
        # PEFT freezes the parameters that it is given, so it gets new ones over the same memory.
        for module in self._network.modules():
            for name, weight in module.named_parameters(recurse=False):
                setattr(module, name, nn.Parameter(weight.detach()))
        return _logits(self._peft.PeftModel.from_pretrained(self._network, folder), ids)


class ControlVector(Format):
    """llama.cpp adds the tensor `direction.N` to the output of block N, which is `hook_resid_post`."""

    library = "gguf"
    FILE = "control_vector.gguf"
    usage = f"This is a control vector for the base model. Pass llama.cpp `--control-vector {FILE}`."

    def __init__(self, model: Model, steering: Steering) -> None:
        if steering.site.has_heads or steering.linear():
            raise ValueError(
                "A control vector adds a constant to the residual stream, but this steering edits head "
                "outputs. Use format='checkpoint', or format='lora' for a learned steering."
            )
        if 0 in _shifted_layers(steering):
            raise ValueError("llama.cpp cannot steer layer 0. Leave it out, or use format='checkpoint'.")
        try:
            import gguf
        except ImportError as error:
            raise ImportError("GGUF files need an extra: pip install 'ideology-lens[gguf]'.") from error
        self._gguf = gguf
        self._model = model

    def write(self, folder: Path, steering: Steering, alpha: float) -> None:
        """Write one float32 vector for each steered layer."""
        shifts = {layer: shift for layer, shift in steering.constant_part(alpha).items() if layer > 0}
        writer = self._gguf.GGUFWriter(folder / self.FILE, "controlvector")
        writer.add_int32("controlvector.layer_count", len(shifts))
        for layer, shift in shifts.items():
            writer.add_tensor(f"direction.{layer}", rearrange(shift, "1 d_model -> d_model").numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def reloaded_logits(self, folder: Path, ids: list[int]) -> Logits:
        """With the file's vectors added where llama.cpp adds them."""
        vectors = {
            int(tensor.name.removeprefix("direction.")): torch.tensor(tensor.data)
            for tensor in self._gguf.GGUFReader(folder / self.FILE).tensors
        }
        return hooked_logits(self._model, Steering.from_vectors(vectors, site="resid"), 1, ids)


FORMATS: dict[str, type[Format]] = {"checkpoint": Checkpoint, "lora": Lora, "gguf": ControlVector}


def hooked_logits(model: Model, steering: Steering, alpha: float, ids: list[int]) -> Logits:
    """The logits when all positions are steered, without the user's hooks."""
    runner = Runner(model).without_hooks()
    edits = Axes(steering, alpha).edits([0], [len(ids)], "all", runner.device)
    query = Query(ids, whole=True, kept_logits=len(ids))
    return predict(runner, [query], edits=edits, label=None).logits


@torch.no_grad()
def _logits(network: Any, ids: list[int]) -> Logits:
    return network(input_ids=torch.tensor([ids], device=network.device), use_cache=False).logits[0]


def _shifted_layers(steering: Steering) -> set[int]:
    """The layers to which either side adds a constant."""
    return {layer for side in (-1, 1) for layer, shift in steering.constant_part(side).items() if shift.any()}


def _output_layers(network: Any, site: Site, layers: Iterable[int]) -> dict[int, str]:
    """For each of these layers, the name of the linear layer that takes an edit at this site."""
    pattern = _ATTENTION_OUTPUT if site.has_heads else _MLP_OUTPUT
    decoder = set(network.get_decoder().modules())  # a multimodal model's text part
    names = {}
    for name, module in network.named_modules():
        match = pattern.search(name)
        if match and module in decoder and ".experts." not in name:
            names[int(match[1])] = name
    if not set(layers) <= set(names):
        raise _cannot_bake(network, site)
    return {layer: names[layer] for layer in layers}


def _cannot_bake(network: Any, site: Site) -> ValueError:
    remedy = "Use a steering from Steering.learn, or hooks" if site.has_heads else "Use format='gguf'"
    return ValueError(
        f"{type(network).__name__} has no bias on its {'attention' if site.has_heads else 'MLP'} output, "
        f"so a steering at the site {site.name!r} cannot be baked into it. {remedy}."
    )


def _matrix(module: Any) -> Float[Tensor, "d_out d_in"]:
    """A linear layer's weight. GPT-2's `Conv1D` holds the transpose."""
    weight = module.weight.detach().float().cpu()
    return weight if isinstance(module, nn.Linear) else weight.T


def _plus(weight: Tensor, added: Tensor) -> nn.Parameter:
    """A new parameter, summed in float32 so that it is rounded once."""
    return nn.Parameter((weight.detach().float() + added.to(weight.device)).to(weight.dtype))
