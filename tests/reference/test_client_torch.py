"""The Python package with PyTorch: against federated averaging written out by hand, and the examples."""

import copy
import re
import sys

import pytest
import torch
from federation import Job, carries, read_metrics
from own_code import run_python, simulate, start_own
from safetensors.torch import load_file, load_model, save_file, save_model
from support import ROOT, write_digits
from threaded_job import SAMPLES, federate, flurry, generate
from torch import nn
from torch.utils.data import DataLoader

EXAMPLE = ROOT / "examples/cnn.py"


def test_a_job_is_federated_averaging_with_each_sites_own_optimizer(tmp_path):
    torch.manual_seed(0)
    start = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3))
    shards = [list(zip(torch.randn(n, 1, 4, 4), torch.randint(3, (n,)), strict=True)) for n in SAMPLES]
    save_file(start.state_dict(), tmp_path / "start.safetensors")

    def make_site(trainer, workers=0):
        model = copy.deepcopy(start)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

        def train():
            assert model.training and model[1].training
            for inputs, labels in DataLoader(shards[trainer], 5, num_workers=workers):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(inputs), labels).backward()
                optimizer.step()

        return model, train

    def trainer(trainer, rounds):
        model, train = make_site(trainer, workers=trainer)
        for _ in rounds(model, evaluate=lambda: {"on": model[1].training or torch.is_grad_enabled()}):
            train()
        return model.state_dict()

    finals, metrics = federate(tmp_path, trainer)
    sites, mean = [make_site(i) for i in range(2)], start.state_dict()
    for _ in range(2):
        for model, train in sites:
            model.load_state_dict(mean)
            train()
        first, second = (model.state_dict() for model, _ in sites)
        mean = {name: (0.25 * first[name] + 0.75 * second[name]).to(first[name].dtype) for name in mean}
    assert mean["1.num_batches_tracked"] == 10 and metrics[-1]["test"] == {"on": 0}
    for found in (*finals, load_file(tmp_path / "job/model.safetensors")):
        torch.testing.assert_close(dict(found), mean)


def tied_model():
    model = nn.Sequential(nn.Embedding(50, 4), nn.Linear(4, 50, bias=False))
    model[1].weight = model[0].weight
    return model


def save_both(model, path):
    save_file({name: tensor.clone() for name, tensor in model.state_dict().items()}, path)


def save_last(model, path):
    save_file({"1.weight": model[1].weight.detach()}, path)


@pytest.mark.parametrize(
    ("save", "copies"), [(flurry.save, 1), (save_model, 1), (save_last, 1), (save_both, 2)]
)
def test_tied_weights_however_they_were_saved(tmp_path, caplog, save, copies):
    start = tied_model()
    save(start, str(tmp_path / "start.safetensors"))

    def trainer(trainer, rounds):
        model = tied_model()
        for _ in rounds(model):
            model[0].weight.data += [4, 8][trainer]
        return model

    [model, _], metrics = federate(tmp_path, trainer)
    assert model[1].weight is model[0].weight
    torch.testing.assert_close(model[1].weight, start[0].weight + 14)
    assert carries(metrics[0]["bytes_up"], 2 * 4 * 200 * copies, 2)
    assert ("the job carries both" in caplog.text) == (copies == 2)
    if copies == 1:
        load_model(start, tmp_path / "job/model.safetensors")
        assert torch.equal(start[1].weight, model[1].weight)


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod."])
def test_wrappers_on_either_side(tmp_path, prefix):
    def make():
        return nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))

    start, wrapped = make(), [nn.DataParallel(torch.compile(make(), backend="eager")), make()]
    wrapped[1][0] = nn.DataParallel(wrapped[1][0])
    for model in wrapped:
        flurry.save(model, tmp_path / "start.safetensors")
        assert load_file(tmp_path / "start.safetensors").keys() == start.state_dict().keys()
    save_file(start.state_dict(prefix=prefix), tmp_path / "start.safetensors")
    federate(tmp_path, lambda trainer, rounds: list(rounds(wrapped[trainer])))
    for model in wrapped:
        torch.testing.assert_close([one.cpu() for one in model.parameters()], list(start.parameters()))


class Lora(nn.Linear):
    def __init__(self):
        super().__init__(64, 64)
        self.requires_grad_(False)
        self.lora_a, self.lora_b = nn.Parameter(torch.randn(2, 64)), nn.Parameter(torch.zeros(64, 2))

    def forward(self, inputs):
        return super().forward(inputs) + inputs @ self.lora_a.T @ self.lora_b.T


@pytest.mark.parametrize("whole", [True, False], ids=["a frozen base", "a dict of the adapters"])
def test_lora_sends_only_its_adapters(tmp_path, whole):
    def shared(model):
        return model if whole else {name: one for name, one in model.named_parameters() if one.requires_grad}

    start = Lora()
    flurry.save(shared(start), tmp_path / "start.safetensors")

    def trainer(trainer, rounds):
        model = Lora() if whole else copy.deepcopy(start)
        optimizer = torch.optim.SGD([model.lora_a, model.lora_b], lr=0.01)
        for _ in rounds(shared(model)):
            model(torch.eye(64)).square().mean().backward()
            optimizer.step()
        return model

    [model, _], metrics = federate(tmp_path, trainer, frozen=["*", "!lora_*"] if whole else [])
    assert carries(metrics[0]["bytes_up"], 2 * 4 * 256, 2)
    assert torch.equal(model.weight, start.weight)
    assert model(torch.eye(64)).square().mean() < start(torch.eye(64)).square().mean()


def copying_linear():
    model = nn.Linear(2, 3)
    model.register_state_dict_post_hook(lambda _, state, *rest: state.update(bias=state["bias"].clone()))
    return model


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: nn.Linear(2, 4), "weight has shape 4x2 here, but 3x2 in the job"),
        (lambda: nn.Linear(2, 3).bfloat16(), "weight is BF16 here, but F32 in the job"),
        (lambda: nn.Linear(2, 3, bias=False), "the job's bias is not here"),
        (
            lambda: nn.Sequential(nn.Linear(2, 3)),
            "0.weight is not in the job, and the job's weight is not here",
        ),
        (lambda: nn.LazyLinear(3), "weight has no values yet"),
        (lambda: nn.Linear(2, 3, device="meta"), "weight has no values yet"),
        (lambda: {"weight": torch.zeros(3, 2).to_sparse()}, "weight is sparse"),
        (lambda: {"weight": torch.zeros(3, 2, dtype=torch.float8_e5m2)}, "weight is float8_e5m2"),
        (copying_linear, "only a copy of bias"),
    ],
)
def test_a_model_that_cannot_take_part(tmp_path, make, words):
    flurry.save(nn.Linear(2, 3), tmp_path / "start.safetensors")
    with pytest.raises(flurry.InvalidError, match=words):
        flurry.rounds(make(), 0, samples=1, config=generate(tmp_path))


def test_the_example_with_batch_norm(tmp_path):
    for trainer in range(2):
        write_digits(tmp_path / f"mid_data/mnist/{trainer}", seed=2 * trainer)
    run_python(EXAMPLE, "--save-start", "cnn.safetensors", cwd=tmp_path)
    simulate(
        EXAMPLE.with_suffix(".yaml"),
        [sys.executable, EXAMPLE],
        "--set",
        "federation.trainers=2",
        cwd=tmp_path,
    )
    last = read_metrics(tmp_path / "runs/cnn")[-1]
    assert last["test"]["accuracy"] > 0.95 and last["test_samples"] == 200
    saved = load_file(tmp_path / "runs/cnn/model.safetensors")
    assert saved["1.num_batches_tracked"] == 3 * 13 and (saved["1.running_var"] != 1).all()


def test_a_python_trainer_and_a_native_one_train_mnist_cnn_together(tmp_path):
    settings = {"local.batch_size": 16, "local.lr": 0.02, "local.device": "cpu", "rounds": 5}
    job = Job(tmp_path, settings, shards=(300, 300), recipe="mnist_cnn")
    for path in tmp_path.glob("data/0/t10k-*"):
        (tmp_path / "data/1" / path.name).write_bytes(path.read_bytes())
    try:
        command = [sys.executable, EXAMPLE, "--model", "mnist_cnn", "--data", "data/{id}"]
        start_own(job.start_all_but("trainer1"), command, 1).wait()
    finally:
        job.close()
    assert [line["trainers"] for line in job.metrics()] == [[0, 1]] * 5
    assert job.metrics()[-1]["test"]["accuracy"] > 0.9
    # Both score the same images, each by its own code.
    native, python = (
        [*map(float, re.findall(r"evaluated .* loss (\S+),", job.log(one)))] for one in job.trainers
    )
    assert len(native) == 5 and python == pytest.approx(native, abs=2e-4)
