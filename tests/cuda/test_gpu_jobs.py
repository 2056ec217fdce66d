"""Federated jobs whose trainers run on the double."""

import json
import re

import numpy as np
import pytest
from clicks import lines_text, make_sessions, write
from federation import assignments, read_metrics
from safetensors.numpy import load_file
from support import refused, run, write_digits
from test_detection import SMALL as SMALL_DETECTOR
from test_detection import write_voc


def digits(folder):
    write_digits(folder, train=54, test=12)
    return {"local.batch_size": 4, "local.lr": 0.01}


def clicks(folder):
    write(folder / "train.txt", lines_text(make_sessions(200)))
    write(folder / "test.txt", lines_text(make_sessions(40, seed=1)))
    return {"model.options.embedding": 16, "model.options.hidden": 16, "local.batch_size": 32}


def scenes(folder):
    write_voc(folder, train=6, test=2, seed=1)
    # So few anchors are sampled that some levels of the pyramid have none.
    return SMALL_DETECTOR | {"model.options": SMALL_DETECTOR["model.options"] | {"anchor_samples": 12}}


def simulate(folder, recipe, settings, name, device="cuda", workers=2, **options):
    settings = {"data.path": "data", "federation.trainers": 2, "rounds": 2} | settings
    flags = ["--job-dir", name, "--device", device, "--workers", workers]
    result = run("fl_sim", recipe, *assignments(settings), *flags, cwd=folder, **options)
    return folder / name, result.stderr


def distance(job_dir, other):
    one, two = (load_file(folder / "model.safetensors") for folder in (job_dir, other))
    return np.sqrt(sum(np.sum((one[name].astype(float) - two[name]) ** 2) for name in one))


# The limit is a share of the last round's change. For the detector, the CPU's own paths differ by 1e-3 of it.
@pytest.mark.parametrize(
    ("recipe", "make_data", "limit"),
    [("lenet", digits, 1e-3), ("gru4rec", clicks, 1e-3), ("faster_rcnn_tiny", scenes, 1e-2)],
)
def test_a_job_agrees_with_the_cpus_and_repeats_exactly(double, tmp_path, recipe, make_data, limit):
    settings = make_data(tmp_path / "data")
    cpu, _ = simulate(tmp_path, recipe, settings, "cpu", "cpu")
    halfway, _ = simulate(tmp_path, recipe, settings | {"rounds": 1}, "halfway", "cpu")
    assert double.take_counts() == []
    gpu, _ = simulate(tmp_path, recipe, settings, "gpu")
    (counts,) = double.take_counts()

    assert distance(gpu, cpu) < limit * distance(halfway, cpu)
    for found, expected in zip(read_metrics(gpu), read_metrics(cpu), strict=True):
        assert found["train"] == pytest.approx(expected["train"], rel=1e-4)
    assert read_metrics(gpu)[-1]["test"] == pytest.approx(read_metrics(cpu)[-1]["test"], rel=1e-4)
    assert counts["launches"] > 0
    for name in ("live_objects", "pageable_bytes", "unrepeatable_calls", "rounded_calls"):
        assert counts[name] == 0, name

    alone, _ = simulate(tmp_path, recipe, settings, "alone", workers=1)
    assert (alone / "model.safetensors").read_bytes() == (gpu / "model.safetensors").read_bytes()


@pytest.mark.parametrize(("tf32", "deterministic"), [(True, True), (True, False), (False, False)])
def test_a_recipe_may_trade_exactness_for_speed(double, tmp_path, tf32, deterministic):
    """Without TF32, the backward passes that cuDNN might not repeat are the back end's own."""
    settings = {"local.tf32": tf32, "local.deterministic": deterministic, "rounds": 1}
    simulate(tmp_path, "lenet", digits(tmp_path / "data") | settings, "job")
    (counts,) = double.take_counts()
    assert (counts["rounded_calls"] > 0) == tf32
    assert (counts["unrepeatable_calls"] > 0) == (tf32 and not deterministic)


def test_a_shard_is_sent_once_and_later_rounds_allocate_nothing(double, tmp_path):
    write_digits(tmp_path / "data", train=1000, test=500)
    for rounds in (2, 3):
        simulate(tmp_path, "mnist_softmax", {"rounds": rounds}, f"job{rounds}", workers=1)
    short, long = double.take_counts()
    weights = 4 * (784 * 10 + 10)
    assert short["bytes_to_device"] > 1500 * 784
    # Each of the two trainers gets the weights to train and to test, and a few bytes for each sample.
    assert long["bytes_to_device"] - short["bytes_to_device"] < 2 * 2 * weights + 1500 * 32
    for name in ("allocations", "captures"):
        assert long[name] == short[name], name


def test_device_memory_is_flat_in_the_number_of_trainers(double, tmp_path):
    write_digits(tmp_path / "data", train=400, test=200)
    for trainers in (2, 100):
        settings = {
            "federation.trainers": trainers,
            "rounds": 1,
            "local.batch_size": 2,
            "local.momentum": 0.9,
        }
        simulate(tmp_path, "mnist_softmax", settings, f"job{trainers}")
    few, many = double.take_counts()
    assert many["peak_bytes"] <= few["peak_bytes"]


def test_running_out_of_device_memory_names_the_size_needed(double, tmp_path, monkeypatch):
    write_digits(tmp_path / "data", train=4, test=2)
    monkeypatch.setenv("FL_DOUBLE_MIB", "4")
    _, log = simulate(tmp_path, "mnist_cnn", {"rounds": 1}, "short", workers=1, status=1)
    needed = re.search(r"needs ([\d.]+) MiB", log)
    assert needed, log
    monkeypatch.setenv("FL_DOUBLE_MIB", str(int(float(needed[1])) + 1))
    simulate(tmp_path, "mnist_cnn", {"rounds": 1}, "enough", workers=1)


def test_cpu_and_gpu_trainers_mix_in_one_job(double, job):
    job.start("scheduler", "server0")
    job.start("trainer0", flags=["--device", "cpu"]).start("trainer1", flags=["--device", "cuda"]).start(
        "trainer2"
    )
    job.wait()
    assert len(double.take_counts()) == 2
    assert "Host double" not in job.log("trainer0")
    for role in ("trainer1", "trainer2"):
        assert "Host double 0, capability 9.0, with 8.0 of 8.0 GiB free" in job.log(role)
    devices = json.dumps(job.summary()["devices"])
    assert "cpu (" in devices and "cuda:0 (Host double 0)" in devices
    assert [line["dropped"] for line in job.metrics()] == [[]] * 3
    for name, expected in load_file(
        job.simulate("cpu", {"local.device": "cpu"}) / "model.safetensors"
    ).items():
        np.testing.assert_allclose(job.weights()[name], expected, atol=1e-5)


def test_trainer_i_takes_visible_device_i_modulo_their_number(double, job, monkeypatch):
    monkeypatch.setenv("FL_DOUBLE_DEVICES", "4")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    job.start().wait()
    for role, device in zip(job.trainers, (3, 1, 3), strict=True):
        assert f"is Host double {device}," in job.log(role)
    assert sorted(counts["devices_used"] for counts in double.take_counts()) == [1 << 1, 1 << 3, 1 << 3]


@pytest.mark.parametrize("variable", ["FL_DOUBLE_DEVICES=0", "CUDA_VISIBLE_DEVICES=5"])
def test_with_no_device_auto_takes_the_cpu_and_cuda_is_refused(double, job, monkeypatch, variable):
    monkeypatch.setenv(*variable.split("="))
    refused(
        "fl_trainer", 0, "--device", "cuda", cwd=job.folder, words=["device cuda", "no CUDA-capable device"]
    )
    job.start().wait()
    assert "using the CPU" in job.log("trainer0")
    assert double.take_counts() == []
