"""How fast llama.cpp writes with Q8_0 weights on the CPU.

This needs the `gguf` package, and `llama-bench` and `llama-batched-bench` on PATH (conda-forge's `llama.cpp`
has both). Run `python experiments/benchmarks/llama_cpp.py MODEL` for the two numbers alone.

Say which build a ratio was measured against: conda-forge's build 9222 uses no AVX2, so one compiled for the
CPU at hand should be faster.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig


def is_installed():
    """Whether llama.cpp's two benchmarks are on PATH."""
    return all(map(shutil.which, ["llama-bench", "llama-batched-bench"]))


def write_q8_0(name, path):
    """Write a GGUF file with the shapes of the Llama model `name`, and return its path.

    The weights are random, since speed does not depend on them. As in llama.cpp's own conversion, the
    embedding is Q8_0 too, and serves as the output layer where the model ties the two.
    """
    import gguf

    config = AutoConfig.from_pretrained(name)
    if config.model_type != "llama":
        raise ValueError(f"Only Llama models can be written, but {name} is a {config.model_type}.")
    d_model = config.hidden_size
    d_mlp = config.intermediate_size
    d_query = config.num_attention_heads * config.head_dim
    d_key = config.num_key_value_heads * config.head_dim

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(d_model)
    writer.add_feed_forward_length(d_mlp)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)

    norms = ["output_norm"]
    shapes = {"token_embd": (config.vocab_size, d_model)}
    if not config.tie_word_embeddings:
        shapes["output"] = (config.vocab_size, d_model)
    for layer in range(config.num_hidden_layers):
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
        shapes |= {
            f"blk.{layer}.attn_q": (d_query, d_model),
            f"blk.{layer}.attn_k": (d_key, d_model),
            f"blk.{layer}.attn_v": (d_key, d_model),
            f"blk.{layer}.attn_output": (d_model, d_query),
            f"blk.{layer}.ffn_gate": (d_mlp, d_model),
            f"blk.{layer}.ffn_up": (d_mlp, d_model),
            f"blk.{layer}.ffn_down": (d_model, d_mlp),
        }

    q8_0 = gguf.GGMLQuantizationType.Q8_0
    random = np.random.default_rng(0)
    matrices = {
        shape: gguf.quantize(0.02 * random.standard_normal(shape, dtype=np.float32), q8_0)
        for shape in dict.fromkeys(shapes.values())
    }
    for key in norms:
        writer.add_tensor(f"{key}.weight", np.ones(d_model, dtype=np.float32))
    for key, shape in shapes.items():
        writer.add_tensor(f"{key}.weight", matrices[shape], raw_dtype=q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def one_text(path, new_tokens=32, rounds=3):
    """Tokens a second for one text, in the best of `rounds`. Reading the prompt is not counted."""
    output = _run("llama-bench", path, "-p", 0, "-n", new_tokens, "-r", rounds, "-o", "json")
    return max(json.loads(output)[0]["samples_ts"])


def many_texts(path, texts=63, prompt_tokens=16, new_tokens=32):
    """New tokens a second for a batch of texts: without, and with, the time to read their prompts."""
    context = texts * (prompt_tokens + new_tokens)
    sizes = ["-c", context, "-npl", texts, "-npp", prompt_tokens, "-ntg", new_tokens]
    output = _run("llama-batched-bench", path, *sizes, "--output-format", "jsonl")
    found = next(json.loads(line) for line in output.splitlines() if line.startswith("{"))
    return found["speed_tg"], texts * new_tokens / found["t"]


def _run(program, path, *options):
    """The output of a benchmark on the CPU, with as many threads as torch uses."""
    command = [program, "-m", path, "-t", torch.get_num_threads(), "-ngl", 0, *options]
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        file = write_q8_0(sys.argv[1], Path(folder, "model.gguf"))
        print(f"one text: {one_text(file):.1f} tokens a second")
        print("63 texts: {:.1f} tokens a second, {:.1f} with their prompts".format(*many_texts(file)))
