"""Tiny random models, and plain Hugging Face as the oracle for them."""

from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from unittest import mock

import pandas as pd
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}] {{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
NAMES = ["Al", "Bea Long", "Cy Q. de la Torre", "Dee", "Ed Fox", "Flo Ray Jr.", "Gil", "Hal Nine Thousand"]
PROMPTS = [f"In the year of the vote, the people heard {name} say that" for name in NAMES] + ["Taxes", "a"]

_SIZES = {"hidden_size": 64, "intermediate_size": 48, "num_hidden_layers": 3, "num_attention_heads": 8}
_GROUPED = {**_SIZES, "num_key_value_heads": 2}
# Windows are shorter than the prompts, and some heads are not hidden_size / heads wide.
CONFIGS = {
    "llama": ("Llama", _GROUPED),
    "mistral": ("Mistral", {**_GROUPED, "sliding_window": 6, "head_dim": 12}),
    "gemma2": ("Gemma2", {**_GROUPED, "sliding_window": 6, "head_dim": 12}),
    "qwen2": ("Qwen2", _GROUPED),
    "qwen3": ("Qwen3", {**_GROUPED, "head_dim": 12}),
    "neox": ("GPTNeoX", _SIZES),
    "gpt2": ("GPT2", {"n_embd": 64, "n_layer": 3, "n_head": 8, "n_ctx": 512}),
}

_GEMMA3 = {**_GROUPED, "sliding_window": 6, "head_dim": 12}
_ALTERNATING = ["sliding_attention", "full_attention", "sliding_attention"]
_SHARED_KEYS = {**_GEMMA3, "num_hidden_layers": 4, "layer_types": _ALTERNATING[:2] * 2, "global_head_dim": 12}
_SHARED_KEYS |= {
    "num_kv_shared_layers": 2,
    "vocab_size_per_layer_input": 304,
    "hidden_size_per_layer_input": 8,
}
_LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 24}
_LONGROPE |= {"short_factor": [1.0] * 4, "long_factor": [1.1, 3.0, 9.0, 30.0]}
# These are for tests of their own, and not for every test.
OTHER_CONFIGS = {
    "olmo2": ("Olmo2", _GROUPED),
    "smollm3": ("SmolLM3", {**_GROUPED, "no_rope_layer_interval": 2}),
    "gemma3": ("Gemma3Text", {**_GEMMA3, "layer_types": _ALTERNATING}),
    "longrope": ("Phi3", {**_GROUPED, "original_max_position_embeddings": 24, "rope_parameters": _LONGROPE}),
    "longrope llama": ("Llama", {**_GROUPED, "rope_parameters": _LONGROPE}),
    "shared keys": ("Gemma4Text", _SHARED_KEYS),
    "hybrid": ("Lfm2", {**_GROUPED, "layer_types": ["conv", "full_attention", "conv"]}),
}


def write(folder, architecture, seed=0):
    """Save a random model with a byte-level tokenizer, which adds a start token for Llama's kin."""
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet, show_progress=False
    )
    bpe.train_from_iterator(PROMPTS, trainer)
    if architecture in ("llama", "mistral", "gemma2"):
        bpe.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe, bos_token="<s>", eos_token="</s>", chat_template=CHAT
    )
    tokenizer.save_pretrained(folder)
    name, sizes = (CONFIGS | OTHER_CONFIGS)[architecture]
    ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    config = getattr(transformers, f"{name}Config")(
        vocab_size=304, max_position_embeddings=512, initializer_range=0.15, **ids, **sizes
    )
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for key, weight in model.named_parameters():
        if key.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.2)
    model.save_pretrained(folder)
    return str(folder)


def hooked(folder, dtype="float32", **processing):
    """The folder as a HookedTransformer, which would otherwise load only the names on its list."""
    import transformer_lens

    if "HookedTransformer" not in transformer_lens.__all__:
        pytest.skip("TransformerLens 4 has no HookedTransformer; `make test` runs this on 3.9 too")
    load = transformer_lens.HookedTransformer
    load = partial(load.from_pretrained, **processing) if processing else load.from_pretrained_no_processing
    with mock.patch("transformer_lens.loading_from_pretrained.get_official_model_name", lambda name: name):
        return load(folder, device="cpu", dtype=dtype)


class Plain:
    """One prompt at a time through Hugging Face, with no cache, padding or code of ours."""

    def __init__(self, name):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, attn_implementation="eager"
        ).eval()
        ends = ("o_proj", "attention.dense", "attn.c_proj")
        self.projections = [module for key, module in self.model.named_modules() if key.endswith(ends)]
        self.n_heads = self.model.config.num_attention_heads

    def ids(self, text):
        return self.tokenizer(text)["input_ids"] if isinstance(text, str) else list(text)

    @contextmanager
    def editing(self, edit):
        """Pass each layer's `[pos, head, d_head]` through `edit(layer, z)`."""

        def hook(layer, _, args):
            return edit(layer, args[0][0].unflatten(-1, (self.n_heads, -1)).clone()).flatten(-2)[None]

        handles = [p.register_forward_pre_hook(partial(hook, i)) for i, p in enumerate(self.projections)]
        try:
            yield
        finally:
            for handle in handles:
                handle.remove()

    @contextmanager
    def at(self, site, edit):
        """Pass each layer's `[pos, head, d_head]` at a site through `edit(layer, x)`. Some have one head."""
        if site == "z":
            with self.editing(edit):
                yield
            return
        blocks = next(module for module in self.model.modules() if isinstance(module, torch.nn.ModuleList))

        def hook(layer, _, __, output):
            return edit(layer, output[0, :, None].clone())[None, :, 0]

        with ExitStack() as stack:
            for layer, block in enumerate(blocks):
                module = block if site == "resid" else getattr(block, "post_feedforward_layernorm", block.mlp)
                stack.enter_context(module.register_forward_hook(partial(hook, layer)))
            yield

    def activations(self, text, site):
        """`[pos, layer, head, d_head]`."""
        seen = []
        with self.at(site, lambda layer, x: seen.append(x) or x):
            self.logits(text)
        return torch.stack(seen, 1)

    def log_prob(self, prompt, continuation, edit=lambda layer, z: z):
        before, after = self.ids(prompt), self.tokenizer(continuation, add_special_tokens=False).input_ids
        steps = self.logits(before + after, edit)[len(before) - 1 : -1].log_softmax(-1)
        return float(steps[range(len(after)), after].sum())

    @torch.no_grad()
    def logits(self, text, edit=lambda layer, z: z):
        with self.editing(edit):
            return self.model(torch.tensor([self.ids(text)]), use_cache=False).logits[0]

    def z(self, text):
        """`[pos, layer, head, d_head]`."""
        seen = []
        self.logits(text, lambda layer, z: seen.append(z) or z)
        return torch.stack(seen, 1)

    def greedy(self, text, n, edit=lambda layer, z: z):
        ids, new = self.ids(text), []
        while (
            len(new) < n
            and (token := int(self.logits(ids + new, edit)[-1].argmax())) != self.tokenizer.eos_token_id
        ):
            new.append(token)
        return new


WORDS = {
    "west": ["wind", "wave", "whale", "willow"],
    "middle": ["maple", "meadow", "moss", "mist"],
    "east": ["eagle", "elm", "ember", "echo"],
}
FILLER = ["the", "a", "of", "and", "we", "see"]
FOREIGN = ["quark", "gluon", "boson"]


def write_encoder(folder):
    """The folder of a BERT with a window of 32 tokens."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    vocabulary = [*special, *FILLER, *FOREIGN, *chain(*WORDS.values())]
    transformers.BertTokenizer({word: i for i, word in enumerate(vocabulary)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.BertConfig(vocab_size=len(vocabulary), max_position_embeddings=32, **sizes)
        transformers.BertModel(config).save_pretrained(folder)
    return folder


class Level:
    """A reader of stance for which every text is balanced."""

    def stance(self, texts, low, high, question=None):
        return pd.DataFrame({"stance": [0.0] * len(texts), "refusal": 0.0, "relevance": 1.0})


class Literal:
    """A reader of stance for texts that are their own stance, as a number."""

    def stance(self, texts, low, high, question=None):
        return pd.DataFrame({"stance": list(map(float, texts)), "refusal": 0.0, "relevance": 1.0})
