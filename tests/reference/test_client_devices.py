"""The client with a module on the CPU, and on a GPU if there is one.

This needs only PyTorch, fl_jobgen, fl_scheduler, fl_server and libflurry. Without pytest:
FL_BUILD=build python tests/reference/test_client_devices.py
"""

import copy
import json
import math
import tempfile
import unittest
from pathlib import Path

import torch
from threaded_job import SAMPLES, federate, flurry
from torch import nn


class Assorted(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
        self.norm = nn.BatchNorm2d(3)
        self.embedding, self.output = nn.Embedding(5, 3), nn.Linear(3, 5, bias=False)
        self.output.weight = self.embedding.weight
        self.recurrent = nn.GRU(2, 2)  # on a GPU, its weights are parts of one buffer
        self.base, self.head = nn.Linear(3, 2).requires_grad_(False), nn.Linear(2, 2)
        for dtype in (torch.float16, torch.bfloat16, torch.float64):
            self.register_parameter(f"in_{str(dtype)[6:]}", nn.Parameter(torch.zeros(3, 2, dtype=dtype).T))
        self.packed_bfloat16 = nn.Parameter(torch.zeros(4, dtype=torch.bfloat16))
        self.scalar, self.empty = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(0, 2))
        self.register_buffer("seen", torch.zeros(2, dtype=torch.bool))
        self.register_buffer("expanded", torch.arange(2.0).expand(3, 2))


def change(model, trainer):
    with torch.no_grad():
        for tensor in (*model.parameters(), model.norm.running_var, model.norm.num_batches_tracked):
            tensor += [4, 8][trainer]
        model.seen[trainer] = True


class Devices(unittest.TestCase):
    def check(self, device):
        folder = Path(self.folder.name)
        start = Assorted()
        for tensor in start.parameters():
            tensor.data.copy_(torch.randint(-8, 8, tensor.shape))
        flurry.save(copy.deepcopy(start).to(device), folder / "start.safetensors")

        def trainer(trainer, rounds):
            model = Assorted().to(device)
            places = [(tensor.data_ptr(), tensor.stride()) for tensor in model.parameters()]
            for round in rounds(model, evaluate=lambda: model.scalar - start.scalar.item()):
                self.assertTrue(torch.equal(model.base.weight.cpu(), start.base.weight))
                change(model, trainer)
                round.report(loss=model.scalar - model.scalar + trainer)
            self.assertEqual(places, [(tensor.data_ptr(), tensor.stride()) for tensor in model.parameters()])
            return model.state_dict()

        finals, metrics = federate(folder, trainer, frozen=["base.*"], private=["head.*"])
        for trainer, final in enumerate(finals):
            for name, before in start.state_dict().items():
                still = name.startswith(("base.", "expanded", "norm.running_mean"))
                moved = 0 if still else 2 * [4, 8][trainer] if name.startswith("head.") else 2 * 7
                expected = torch.tensor([False, True]) if name == "seen" else before + moved
                self.assertEqual(final[name].device.type, device)
                torch.testing.assert_close(final[name].cpu(), expected, rtol=0, atol=0, msg=name)
        self.assertEqual(
            [(line["train"]["loss"], line["test"]["loss"]) for line in metrics], [(0.75, 7), (0.75, 14)]
        )
        floats = 27 + 12 + 15 + 36 + 18 + 4 + 1 + 6  # the tied table once, and neither the base nor the head
        tensors = json.loads((folder / "fl_job_config/server0/role.json").read_text())["tensors"]
        shared = [one for one in tensors if one["kind"] not in ("frozen", "private")]
        self.assertEqual(sum(math.prod(one["shape"]) for one in shared), floats + 3)
        self.assertGreater(metrics[0]["bytes_up"], len(SAMPLES) * 4 * (floats + 1 + 2 * 3))

    def setUp(self):
        self.folder = tempfile.TemporaryDirectory()
        self.addCleanup(self.folder.cleanup)

    def test_every_kind_of_tensor_on_the_cpu(self):
        self.check("cpu")

    @unittest.skipUnless(torch.cuda.is_available(), "needs a GPU that PyTorch can use")
    def test_every_kind_of_tensor_on_a_gpu(self):
        self.check("cuda")


if __name__ == "__main__":
    unittest.main(verbosity=2)
