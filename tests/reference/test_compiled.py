"""What `fl_model compile` writes, under real TensorFlow and in OpenCV's Caffe importer, against Flurry."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import idle
import numpy as np
import pytest
from idle import HOSTILE, Model, small
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import program, run, run_json

PYTHON = Path(f"{sys.prefix}-tensorflow/bin/python")
ENVIRONMENT = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "KERAS_BACKEND": "tensorflow"}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def peer():
    if not PYTHON.exists() or not list(PYTHON.parents[1].glob("lib/*/site-packages/keras")):
        pytest.skip(
            "needs TensorFlow and OpenCV: run scripts/install.sh reference, with Python 3.11 or later"
        )
    command = [PYTHON, Path(__file__).with_name("compiled_driver.py")]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT
    ) as driver:

        def call(function, folder, *arguments):
            print(json.dumps([function, str(folder), *arguments]), file=driver.stdin, flush=True)
            answer = json.loads(driver.stdout.readline())
            assert "failure" not in answer, answer["failure"]
            return answer["result"]

        yield call


def start(folder):
    """Writes the script, and start.safetensors: weights with which every layer shows in the output."""
    run("fl_model", "compile", "model", cwd=folder)
    run("fl_sim", "model.dlmdl", "--job-dir=start", "--set=rounds=1", "--set=local.steps=0", cwd=folder)
    path, draw = folder / "start/model.safetensors", np.random.default_rng(0)
    weights = load_file(path)
    for name, tensor in weights.items():
        if tensor.ndim > 1:
            scale = (1.5 / tensor[0].size) ** 0.5 / (
                100 if name == "Conv1.weight" and len(tensor) == 32 else 1
            )
            weights[name] = draw.normal(0, scale, tensor.shape).astype(np.float32)
        elif tensor.dtype == np.float32:
            weights[name] = tensor + draw.uniform(-0.3, 0.3, tensor.shape).astype(np.float32)
    with safe_open(path, "numpy") as saved:
        save_file(weights, folder / "start.safetensors", saved.metadata())
    np.savez(folder / "start.npz", **weights)
    return weights


def copy_example(name, folder):
    (folder / "model.dlmdl").write_bytes(idle.example(name).read_bytes())
    idle.write_data(folder / "model.dlmdl", folder)


def our_logits(folder):
    """Less their mean, since `predict` gives probabilities. Saves the model's inputs as images.npy."""
    first = run_json("fl_jobgen", "model.dlmdl", "--print", cwd=folder)["model"]["layers"][0]
    pixels = np.random.default_rng(1).integers(0, 256, (3, *first["shape"]), np.uint8)
    np.save(folder / "images.npy", (pixels / first["divide_by"]).astype(np.float32))
    for i, image in enumerate(pixels):
        Image.fromarray(image.transpose(1, 2, 0).squeeze()).save(folder / f"{i}.png")
    arguments = ["start.safetensors", "0.png", "1.png", "2.png", "--as-is", "--json"]
    lines = run("fl_model", "predict", *arguments, cwd=folder).stdout.splitlines()
    logits = centred(np.log([json.loads(line)["probabilities"] for line in lines]))
    assert np.abs(logits[0] - logits[1]).max() > 1e-3, "the output must depend on the input"
    return logits


def centred(logits):
    return np.array(logits) - np.mean(logits, axis=1, keepdims=True)


def hostile():
    model = Model(name=HOSTILE).add("fc", HOSTILE + "1", num_output=8).add("relu", "input")
    return model.add("fc", "_" + "long/" * 30, num_output=10).end()


def lopsided():
    model = Model().add("conv", kernel_size=[4, 2], num_output=3, padding="SAME")
    model.add("conv", kernel_size=[3, 3], num_output=3, stride=[2, 3], padding="SAME")
    model.add("pooling", pool_type="MAX", kernel_size=[2, 2], padding="SAME")
    model.add("pooling", pool_type="AVG", kernel_size=[2, 4], padding="SAME")
    model.add("pooling", pool_type="AVG", kernel_size=[5, 3], stride=2, padding="SAME")
    return model.add("reduction", operation="MEAN", axis=[2]).add("fc", num_output=10).end()


MODELS = {
    "branching": idle.branching(),
    "reducing": idle.reducing(),
    "hostile": hostile(),
    "lopsided": lopsided(),
    "lstm": idle.recurrent("lstm", forget_bias=0.7),
    "gru": idle.recurrent("gru"),
    "rnn": idle.recurrent("rnn"),
}


def set_up(name, folder):
    if name in MODELS:
        idle.prepare(MODELS[name], folder)
    else:
        copy_example(name, folder)
    return start(folder)


@pytest.mark.parametrize(
    "name", [*MODELS, "MNIST_LeNet", "MNIST_RNN", "CIFAR10_CNN_tf", slow("JPEG_AlexNet")]
)
def test_keras_gives_our_outputs(name, peer, tmp_path):
    set_up(name, tmp_path)
    ours = our_logits(tmp_path)
    assert centred(peer("keras_logits", tmp_path, "start.safetensors", "images.npy")) == pytest.approx(
        ours, abs=1e-4
    )


@pytest.mark.parametrize(
    "name", ["branching", "hostile", "MNIST_LeNet", "CIFAR10_CNN_caffe", slow("JPEG_AlexNet")]
)
def test_opencv_loads_the_nets_and_gives_our_outputs(name, peer, tmp_path):
    set_up(name, tmp_path)
    run("fl_model", "compile", "model", "--framework=caffe", cwd=tmp_path)
    assert {"InnerProduct", "SoftmaxWithLoss", "Accuracy"} <= set(
        peer("layer_types", tmp_path, "model_net.prototxt")
    )
    ours = our_logits(tmp_path)
    assert centred(peer("opencv_logits", tmp_path, "start.npz", "images.npy")) == pytest.approx(
        ours, abs=1e-4
    )


def random_windows(seed):
    draw = random.Random(seed)
    model = Model("jpeg_input", image_size=[draw.randint(20, 30), draw.randint(20, 30), 3], num_class=10)
    for kind in draw.sample(["MAX", "AVG"], 2) if seed % 2 else ["conv", draw.choice(["MAX", "AVG"])]:
        window = {
            "kernel_size": [draw.randint(1, 5), draw.randint(1, 5)],
            "stride": [draw.randint(1, 3), draw.randint(1, 3)],
            "padding": draw.choice(["SAME", "VALID"]),
        }
        own = {"num_output": 3} if kind == "conv" else {"pool_type": kind}
        model.add("conv" if kind == "conv" else "pooling", **own, **window)
    return model.add("fc", num_output=10).end()


@pytest.mark.parametrize("seed", [*range(8), *map(slow, range(8, 80))])
def test_any_window_means_the_same_to_all_three(seed, peer, tmp_path):
    idle.prepare(random_windows(seed), tmp_path)
    start(tmp_path)
    ours = pytest.approx(our_logits(tmp_path), abs=1e-4)
    assert centred(peer("keras_logits", tmp_path, "start.safetensors", "images.npy")) == ours
    command = [program("fl_model"), "compile", "model", "--framework=caffe"]
    caffe = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if caffe.returncode == 0:
        assert centred(peer("opencv_logits", tmp_path, "start.npz", "images.npy")) == ours
    else:
        assert "even kernel" in caffe.stderr or "past the image's edge" in caffe.stderr


def regularised(*optimizer, **attributes):
    model = small(*optimizer, **attributes)
    model["Conv"]["attributes"]["regularizer"] = {"type": "L2", "weight": 0.5, "bias": 1}
    model["Fc"]["attributes"]["regularizer"] = {"type": "L1", "weight": 0.01}
    return model


def cifar():
    return Model("cifar10_input").add("fc", num_output=10, initializer={}).add("sigmoid").end(lr=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        regularised("momentum", momentum=0.8),
        small(lr=0.2, clip_grad=0.01, lr_scheduler={"type": "step", "factor": 0.5, "step": 2}),
        small("adam", lr=0.002, beta1=0.5, lr_scheduler={"type": "inv", "factor": 0.5, "power": 0.75}),
        idle.recurrent("lstm", "ptb_input", 20, forget_bias=0),
        slow(small("nesterov", "meansquareloss")),
        slow(small("adagrad", "sigmoidcrossentropyloss")),
        slow(small("adadelta", lr=1, epsilon=1e-5)),
        slow(small("rmsprop", lr=0.001, epsilon=1e-16)),
        slow(idle.reducing()),
        slow(idle.recurrent("gru")),
        slow(cifar()),
    ],
)
def test_the_script_trains_as_we_do(model, peer, tmp_path):
    """A batch is all the data, so its order does not matter."""
    idle.prepare(model, tmp_path, batch_size=16 if model.text else 32, iteration=5)
    start(tmp_path)
    run("fl_sim", "model.dlmdl", "--job-dir=job", "--set=model.weights=start.safetensors", cwd=tmp_path)
    before, after = (
        run_json("fl_model", "eval", path, "--data=data", cwd=tmp_path)["loss"]
        for path in ("start.safetensors", "job/model.safetensors")
    )
    theirs = peer("script", tmp_path, "--weights=start.safetensors")[-1]
    assert abs(after - before) > 1e-3
    assert theirs["step"] == 5 and theirs["test"]["loss"] == pytest.approx(
        after, abs=abs(after - before) / 200
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in idle.EXAMPLES if not name.endswith(("_dp", "_caffe"))])
def test_an_examples_script_has_its_parameters_and_takes_steps(name, peer, tmp_path):
    copy_example(name, tmp_path)
    run("fl_model", "compile", "model", cwd=tmp_path)
    lines = peer("script", tmp_path, "--iteration=2")
    assert lines[0] == {"parameters": idle.EXAMPLES[name]}
    assert lines[-1]["step"] == 2 and np.isfinite(lines[-1]["test"]["loss"])


def test_the_script_reads_pictures_logs_and_resumes(peer, tmp_path):
    idle.prepare(idle.branching(), tmp_path, checkpoint_path=HOSTILE, iteration=3)
    start(tmp_path)
    run("fl_model", "compile", "model", "--log_out=log", cwd=tmp_path)
    ours = run_json("fl_model", "eval", "start.safetensors", "--data=test", "--split=all", cwd=tmp_path)
    tested = peer("script", tmp_path, "--weights=start.safetensors", "--iteration=0")
    assert tested[-1]["test"]["loss"] == pytest.approx(ours["loss"], abs=1e-4)
    trained = peer("script", tmp_path)
    resumed = peer("script", tmp_path, "--resume")
    assert [line.get("step") for line in resumed] == [None, 3]
    assert resumed[-1]["test"] == pytest.approx(trained[-1]["test"])
    assert (
        list(map(json.loads, (tmp_path / "log/keras.jsonl").read_text().splitlines()))
        == tested + trained + resumed
    )
    assert not (tmp_path / "pwned").exists()
