"""A description means what the PyTorch module that reads the same does: tensors, outputs and FLOPs."""

import numpy as np
import pytest
import torch
import yaml
from described import PICTURES, describe, predict_pictures, save_random
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode


class Branches(nn.Module):
    LAYERS = """
    - {input: , divide_by: 51}
    - {conv: 8, kernel: [3, 5], padding: same, bias: false, name: stem}
    - {batch_norm: , eps: 0.01}
    - {prelu: false, name: block}
    - {conv: 8, kernel: 3, padding: 1, groups: 4, activation: tanh}
    - group_norm: 2
    - add: [block, gn1]
    - {avg_pool: 3, stride: 2, padding: 1, ceil: true, name: left}
    - {max_pool: 2, padding: 1, inputs: block}
    - {slice: -3, name: right}
    - concat: [left, right]
    - {lrn: 3, alpha: 0.5, k: 2}
    - reduce: {op: mean, dim: -1}
    - leaky_relu
    - dropout
    - linear
    """

    def __init__(self):
        super().__init__()
        self.stem, self.bn1 = nn.Conv2d(3, 8, (3, 5), padding="same", bias=False), nn.BatchNorm2d(8, 0.01)
        self.block, self.conv2 = nn.PReLU(8), nn.Conv2d(8, 8, 3, padding=1, groups=4)
        self.gn1, self.fc1 = nn.GroupNorm(2, 8), nn.Linear(77, 5)

    def forward(self, x):
        block = self.block(self.bn1(self.stem(5 * x)))
        left = functional.avg_pool2d(block + self.gn1(self.conv2(block).tanh()), 3, 2, 1, ceil_mode=True)
        x = torch.cat([left, functional.max_pool2d(block, 2, padding=1)[:, -3:]], 1)
        x = functional.local_response_norm(x, 3, 0.5, k=2).mean(-1)
        return self.fc1(functional.leaky_relu(x).flatten(1))


class Sequences(nn.Module):
    LAYERS = "[{gru: 9, layers: 2, dropout: 0.5}, elu, {rnn: 7, sequence: true}, last_step, linear]"

    def __init__(self):
        super().__init__()
        self.gru1, self.rnn1 = nn.GRU(45, 9, 2, batch_first=True), nn.RNN(9, 7, batch_first=True)
        self.fc1 = nn.Linear(7, 5)

    def forward(self, x):
        return self.fc1(self.rnn1(functional.elu(self.gru1(x.transpose(1, 2).flatten(2))[0]))[0][:, -1])


@pytest.mark.parametrize("twin", [Branches, Sequences])
def test_a_description_is_its_module(tmp_path, twin):
    info = describe(tmp_path, yaml.safe_load(twin.LAYERS))
    model, module = save_random(tmp_path, info), twin().eval()
    module.load_state_dict(load_file(model))
    pixels, ours = predict_pictures(model, PICTURES["input"])
    with FlopCounterMode(display=False) as counter:
        theirs = module(torch.from_numpy(pixels)).softmax(1).detach()
    np.testing.assert_allclose(ours, theirs, 1e-4)
    assert info["parameters"] == sum(weight.numel() for weight in module.parameters())
    products = [
        layer["flops"] for layer in info["layers"] if layer["type"] in ("conv", "linear", "gru", "rnn")
    ]
    assert sum(products) * len(pixels) == counter.get_total_flops()
