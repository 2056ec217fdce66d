"""A model that Flurry knows only by its tensors. Rogues stand in for the sites' own programs."""

import json
import struct
from contextlib import ExitStack

import numpy as np
import pytest
from federation import assignments, carries
from rogue import Rogue
from safetensors.numpy import load_file, save_file
from support import refused, run, run_json

START = {
    "half.weight": np.linspace(-1, 1, 15, dtype=np.float16).reshape(3, 5),
    "single.weight": np.linspace(-2, 2, 5001, dtype=np.float32),
    "double.weight": np.array([0.25, -3.0]),
    "temperature": np.array(0.5, np.float32),
    "empty": np.zeros((0, 4), np.float32),
    "norm.running_mean": np.zeros(3, np.float32),
    "norm.running_var": np.array([1, 2, 0.5], np.float32),
    "norm.num_batches_tracked": np.array(2**53 + 1),
    "tokens_seen": np.array([0, -5], np.int32),
    "seen": np.array([False, True, False]),
    "base.weight": np.array([np.pi, 1e-300]),
    "base.mask": np.array([0, -np.inf, 0], np.float16),
    "base.ids": np.array([2**62 + 1]),
    "head.weight": np.array([1, 2, 3], np.float16),
}
SETTINGS = {
    "model": {
        "name": "external",
        "weights": "start.safetensors",
        "frozen": ["base.*"],
        "private": ["head.*"],
    },
    "data.path": None,
    "evaluate.every": 0,
    "federation.max_update_norm": 80,
}


@pytest.fixture
def job(make_job):
    job = make_job({"rounds": 2}, shards=(0, 0))
    save_file(START, job.folder / "start.safetensors")
    job.generate(SETTINGS)
    return job


def changes(step, variance, batches, tokens, seen):
    return {name: np.full(values.shape, step) for name, values in START.items()} | {
        "norm.running_mean": np.full(3, 4000 * step),  # far past max_update_norm
        "norm.running_var": np.array(variance, float),
        "norm.num_batches_tracked": np.array(batches),
        "tokens_seen": np.array(tokens),
        "seen": np.array(seen),
    }


def run_rounds(job, *updates):
    """The trainers weigh 1 and 3, and send the same updates in each round."""
    job.start("scheduler", "server0")
    with ExitStack() as stack:
        rogues = [stack.enter_context(Rogue(job, i, samples=100 + 200 * i)) for i in range(2)]
        for rogue in rogues:
            rogue.listen(lambda message: message.HasField("trainer_order"))
        for number in range(1, job.settings["rounds"] + 1):
            for rogue, update in zip(rogues, updates, strict=True):
                rogue.listen(lambda message, number=number: message.round == number)
                rogue.upload(rogue.encode_changes(update))
        for rogue in rogues:
            rogue.leave_at_the_end()
    return job.wait()


def test_each_kind_is_averaged_in_its_own_way_and_saved_in_its_own_type(job):
    first = changes(1.0, [1, -1000, -0.5], 10, [100_000_004, -4], [1, -1, 1])
    second = changes(-0.5, [3, 0, 0], 5, [300_000_000, 9], [1, 0, 0])
    saved = run_rounds(job, first, second).weights()
    expected = START | {
        name: START[name] - 0.25
        for name in START
        if name.split(".")[0] in ("half", "single", "double", "temperature")
    }
    expected |= {
        "norm.running_mean": [-1000] * 3,
        "norm.running_var": [6, 0, 0.25],
        "norm.num_batches_tracked": 2**53 + 1 + 2 * 6,
        "tokens_seen": [2 * 250_000_001, -5 + 2 * 6],
        "seen": [True, True, False],
    }
    assert saved.keys() == START.keys()
    for name, values in saved.items():
        assert (values.dtype, values.shape) == (START[name].dtype, START[name].shape)
        if name == "single.weight":
            np.testing.assert_allclose(values, expected[name], atol=3e-7)
        else:
            np.testing.assert_array_equal(values, expected[name], name)
    assert [carries(line["bytes_up"], 2 * 4 * (5019 + 6 + 1 + 2 * 6), 2) for line in job.metrics()] == [
        True
    ] * 2

    content = job.model()
    header = json.loads(content[8 : 8 + struct.unpack_from("<Q", content)[0]])
    assert all(header[name]["data_offsets"][0] % values.itemsize == 0 for name, values in START.items())
    assert run_json("fl_model", "info", job.dir / "model.safetensors")["round"] == 2


def test_a_bad_statistic_is_refused_by_name(job):
    job.generate({"rounds": 1, "federation.min_per_round": 1})
    good = changes(0.5, [0, 0, 0], 1, [0, 0], [0, 0, 0])
    [line] = run_rounds(job, good | {"norm.running_var": [0, np.nan, 0]}, good).metrics()
    assert line["dropped"] == [{"id": 0, "reason": "update holds NaN in norm.running_var"}]


def test_our_own_trainers_refuse_it(job):
    refused("fl_trainer", 0, words=["external", "own training program"], cwd=job.folder)
    for mode in ([], ["--processes"]):
        arguments = [job.recipe, *assignments(job.settings), *mode]
        refused("fl_sim", *arguments, words=["external", "fl_jobgen"], cwd=job.folder)
    assert not job.dir.exists()


def test_names_types_and_values_all_belong_to_the_job(job):
    def identity(tensors):
        save_file(tensors, job.folder / "start.safetensors")
        job.generate()
        return json.loads((job.config / "scheduler/role.json").read_text())["job"]

    others = [
        START | {"base.ids": START["base.ids"] + 1},
        START | {"temperature": np.array(1, np.float32)},
        START | {"half.weight": START["half.weight"].reshape(5, 3)},
        {name.replace("single", "simple"): values for name, values in START.items()},
    ]
    assert len({identity(tensors) for tensors in (START, START, *others)}) == 5
    resident = load_file(job.config / "trainer0/resident.safetensors")
    assert sorted(resident) == ["base.ids", "base.mask", "base.weight", "head.weight"]


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"steps": np.array(3)}, ["no floating-point parameter"]),
        ({}, ["no floating-point parameter"]),
        ({"w": np.ones(2), "mask": np.array([-np.inf])}, ["mask holds NaN or infinity", "model.frozen"]),
        ({"w": np.array([1e300])}, ["w holds NaN or infinity"]),
        ({"w": np.ones(2), "bn.running_var": np.array([-0.5])}, ["bn.running_var holds a negative variance"]),
        ({"w": np.ones(2, np.complex64)}, ["w is C64"]),
    ],
)
def test_a_file_that_cannot_be_trained(tmp_path, tensors, words):
    save_file(tensors, tmp_path / "start.safetensors")
    (tmp_path / "own.yaml").write_text("model:\n  name: external\n  weights: start.safetensors\n")
    refused("fl_jobgen", "own.yaml", words=["own.yaml:3", *words], cwd=tmp_path)


def test_it_needs_weights_and_nothing_else(tmp_path):
    (tmp_path / "own.yaml").write_text("model: external\n")
    refused("fl_jobgen", "own.yaml", words=["needs model.weights"], cwd=tmp_path)
    save_file({"w": np.ones(2)}, tmp_path / "w.safetensors")
    assert (
        "own training program"
        in run("fl_jobgen", "own.yaml", "--set", "model.weights=.", cwd=tmp_path).stdout
    )
    assert (
        "external" in run("fl_jobgen", "own.yaml", "--set", "model.weights=.", "--print", cwd=tmp_path).stdout
    )
