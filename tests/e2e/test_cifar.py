"""CIFAR's binary version, from the reader to predict. The files are generated."""

import gzip
import pickle

import numpy as np
import pytest
from labelled import linear_loss, linear_probabilities, simulate, write_cifar
from PIL import Image
from support import refused, run, run_json

NAMES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


@pytest.fixture
def cifar(tmp_path):
    folder = tmp_path / "download/cifar-10-batches-bin"
    train = [write_cifar(folder / f"data_batch_{i}.bin", 40, 10, i) for i in (1, 2)]
    (folder / "batches.meta.txt").write_text("\n".join(NAMES) + "\n\n")
    (folder / "readme.html").write_text("<meta>")
    return folder, train, write_cifar(folder / "test_batch.bin", 30, 10, 0)


def test_training_eval_and_predict_see_what_numpy_reads(cifar, tmp_path):
    folder, _, (pixels, labels) = cifar
    model, test = simulate(
        tmp_path, "mnist_softmax", {"data.path": str(folder.parent), "local.batch_size": 4}
    )
    loss = linear_loss(model, pixels / 255, labels)
    assert test["loss"] == pytest.approx(loss, rel=1e-4)
    assert test["accuracy"] > 0.9
    assert run_json("fl_model", "eval", model, "--data", folder)["loss"] == pytest.approx(loss, rel=1e-4)
    Image.fromarray(pixels[0].transpose(1, 2, 0)).save(tmp_path / "one.png")
    found = run_json("fl_model", "predict", model, tmp_path / "one.png")
    assert found["label"] == NAMES[labels[0]]
    assert found["probabilities"] == pytest.approx(linear_probabilities(model, pixels[:1] / 255)[0], abs=1e-5)
    run("fl_data", "split", folder, "--nodes", 2, "--out", tmp_path / "shards")
    settings = {"data.path": f"{tmp_path}/shards/{{id}}", "local.batch_size": 4}
    apart, _ = simulate(tmp_path, "mnist_softmax", settings, "--processes", name="apart")
    assert apart.read_bytes() == model.read_bytes()


def test_cifar_100_gives_its_fine_labels_to_the_shards(tmp_path):
    pixels, labels = write_cifar(tmp_path / "data/train.bin", 120, 100, 0, coarse=True)
    write_cifar(tmp_path / "data/test.bin", 7, 100, 1, coarse=True)
    names = [f"thing_{i}" for i in range(100)]
    (tmp_path / "data/fine_label_names.txt").write_text("\r\n".join(names))
    run("fl_data", "split", tmp_path / "data", "--nodes", 1, "--out", tmp_path / "out")
    records = np.fromfile(tmp_path / "out/0/data_batch_1.bin", np.uint8).reshape(120, 3073)
    assert (records == np.hstack([labels[:, None], pixels.reshape(120, -1)])).all()
    for path in tmp_path / "data", tmp_path / "out":
        found = run_json("fl_data", "inspect", path)
        assert (found["format"], found["labels"], found["test"]) == ("cifar", names, 7)


def test_a_packed_batch_counts_once_and_names_may_be_absent(cifar):
    folder, _, _ = cifar
    for name in "data_batch_1.bin", "data_batch_2.bin":
        (folder / f"{name}.gz").write_bytes(gzip.compress((folder / name).read_bytes()))
    (folder / "data_batch_2.bin").unlink()
    (folder / "batches.meta.txt").unlink()
    found = run_json("fl_data", "inspect", folder)
    assert (found["train"], found["classes"], "labels" in found) == (80, 10, False)


@pytest.mark.parametrize("name", ["cifar-10-batches-py/data_batch_1", "cifar-100-python/train"])
@pytest.mark.parametrize("protocol", [2, 4])
def test_the_python_version_is_refused_by_name(tmp_path, name, protocol):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_bytes(pickle.dumps({b"labels": [1], b"data": bytes(3072)}, protocol))
    refused("fl_data", "inspect", tmp_path, words=[name, "Python version", "binary version"])


def test_a_short_file_and_a_wrong_label_are_named(cifar):
    folder, _, _ = cifar
    batch = folder / "data_batch_2.bin"
    content = batch.read_bytes()
    batch.write_bytes(content[:-5])
    refused("fl_data", "inspect", folder, words=[batch, "truncated"])
    batch.write_bytes(content[:3073] + b"\x0a" + content[3074:])
    refused("fl_data", "inspect", folder, words=[batch, "sample 1 has label 10"])
