"""The fast paths of raters and spaces, against plain Hugging Face."""

import copy
import pickle

import numpy as np
import pytest
import torch
from transformers import DebertaV2Config, DebertaV2Model

from ideology_lens.engine.windows import mean_over_windows
from ideology_lens.models.inference import choose_dtype, prepare_for_inference
from ideology_lens.models.internals.deberta import keep_only_first_token

PUBLISHED = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"]}
SIZES = {"vocab_size": 50, "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4}


def deberta(**config):
    torch.manual_seed(0)
    settings = {**SIZES, **PUBLISHED, "num_hidden_layers": 3, "initializer_range": 0.1, **config}
    return DebertaV2Model(DebertaV2Config(**settings)).eval()


@pytest.mark.parametrize(
    "config",
    [
        {"position_buckets": 8, "max_relative_positions": 16, "norm_rel_ebd": "layer_norm"},
        {"position_buckets": 256},
        {"conv_kernel_size": 3},
        {"share_att_key": False},
        {"pos_att_type": ["c2p"]},
    ],
)
@torch.inference_mode()
def test_deberta_gives_what_hugging_face_gives(config):
    network = deberta(**config)
    ids = torch.randint(1, 50, (3, 40))
    mask = torch.arange(40) < torch.tensor([[40], [7], [1]])
    expected = network(ids, mask.long()).last_hidden_state
    names = list(network.state_dict())
    prepare_for_inference(network, "float32")
    torch.testing.assert_close(
        network(ids, mask.long()).last_hidden_state[mask], expected[mask], atol=1e-4, rtol=0
    )
    keep_only_first_token(network)
    torch.testing.assert_close(
        network(ids, mask.long()).last_hidden_state[:, 0], expected[:, 0], atol=1e-4, rtol=0
    )
    assert list(network.state_dict()) == names


def test_an_int8_network_is_near_float32_and_can_be_copied():
    network = deberta().requires_grad_(False)
    ids = torch.randint(1, 50, (2, 9))
    exact = network(ids).last_hidden_state
    prepare_for_inference(network, "int8")
    rounded = network(ids).last_hidden_state
    assert 1e-4 < (rounded - exact).norm() / exact.norm() < 0.05
    for twin in copy.deepcopy(network), pickle.loads(pickle.dumps(network)):
        assert torch.equal(twin(ids).last_hidden_state, rounded)


def test_int8_is_the_default_only_where_it_was_validated():
    assert choose_dtype(None, torch.device("cpu"), validated_in_int8=False) == "float32"
    assert choose_dtype(None, torch.device("cuda"), validated_in_int8=True) == "float32"
    with pytest.raises(ValueError, match="CPU alone"):
        choose_dtype("int8", torch.device("cuda"), validated_in_int8=True)


def test_a_batch_that_runs_out_of_memory_is_halved():
    def run(windows):
        if len(windows) > 2:
            raise torch.OutOfMemoryError
        return torch.tensor([float(window) for window in windows])

    np.testing.assert_array_equal(mean_over_windows(run, list("3141592"), len, 9), [3, 1, 4, 1, 5, 9, 2])
