"""model.weights, as people save and download it. tests/reference/test_backbones.py has the detectors."""

import json
import pickle
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file, save, save_file
from support import refused, run

MODEL = {
    "fc1.weight": np.arange(7840, dtype=np.float32).reshape(10, 784) % 64 / 32,
    "fc1.bias": np.ones(10, np.float32),
}


def generate(folder, weights):
    """What fl_jobgen said, its report, and the job's id."""
    result = run("fl_jobgen", "mnist_softmax", "--set", f"model.weights={weights}", "--json", cwd=folder)
    start = load_file(folder / "fl_job_config/server0/weights.safetensors")["values_from_0"]
    np.testing.assert_array_equal(start, np.concatenate([values.ravel() for values in MODEL.values()]))
    role = json.loads((folder / "fl_job_config/server0/role.json").read_text())
    return result.stderr, json.loads(result.stdout)["weights"], role["job"]


def assert_refused(folder, weights, *words):
    refused("fl_jobgen", "mnist_softmax", "--set", f"model.weights={weights}", words=words, cwd=folder)
    assert not (folder / "fl_job_config").exists()


def test_the_same_values_are_the_same_job_however_they_are_stored(tmp_path):
    files = {
        "plain.safetensors": MODEL,
        "half.safetensors": {name: values.astype(np.float16) for name, values in MODEL.items()},
        "double.safetensors": {name: values.astype(np.float64) for name, values in MODEL.items()},
        "parallel.safetensors": {f"module.{name}": values for name, values in MODEL.items()},
        "only one/Net 3.SafeTensors": MODEL,
        "hub/blobs/0a1b": MODEL,
        "hub/snapshots/main/optimizer.safetensors": {"step": np.array(1)},
    }
    for name, tensors in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        save_file(tensors, tmp_path / name)
    (tmp_path / "only one/._Net 3.SafeTensors").write_bytes(b"\0\5\26\7")
    (tmp_path / "hub/snapshots/main/model.safetensors").symlink_to("../../blobs/0a1b")
    sources = [*list(files)[:4], "only one/", "hub/snapshots/main"]
    assert len({generate(tmp_path, source)[2] for source in sources}) == 1


def test_what_was_unused_is_reported(tmp_path):
    extra = {"fc2.weight": np.ones(3), "fc2.bias": np.ones(1), "bn.num_batches_tracked": np.array(1)}
    save_file(MODEL | extra, tmp_path / "model.safetensors")
    said, report, _ = generate(tmp_path, ".")
    assert "matched: 2 tensors, 7850 values (all)" in said
    assert "unused: 3 tensors, 5 values (*.num_batches_tracked, fc2.*)" in said
    assert (report["matched"], report["fresh"], sorted(report["unused"])) == (list(MODEL), [], sorted(extra))


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"fc1.weight": MODEL["fc1.weight"]}, ["has no tensor fc1.bias"]),
        (
            {"linear.weight": MODEL["fc1.weight"]},
            ["has no tensor fc1.weight, nor any other", "linear.weight"],
        ),
        ({}, ["has no tensor fc1.weight"]),
        (MODEL | {"fc1.bias": np.ones(12)}, ["fc1.bias has shape 12, but the model needs 10"]),
        (MODEL | {"fc1.bias": np.ones(10, np.int8)}, ["fc1.bias is I8"]),
        (MODEL | {"fc1.bias": np.full(10, np.nan, np.float16)}, ["fc1.bias holds NaN"]),
    ],
)
def test_another_models_file_is_refused_by_its_first_difference(tmp_path, tensors, words):
    save_file(tensors, tmp_path / "model.safetensors")
    assert_refused(tmp_path, ".", "model.safetensors", *words)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps(MODEL, 2), "pickle"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 46807446\n", "git lfs pull"),
        (b"<!DOCTYPE html><html></html>", "web page"),
        (save(MODEL)[:-100], "truncated"),
        (b"", "truncated"),
    ],
    ids=["pickle", "pointer", "page", "cut", "empty"],
)
def test_a_file_that_is_something_else_is_named_for_what_it_is(tmp_path, content, cause):
    (tmp_path / "model.safetensors").write_bytes(content)
    assert_refused(tmp_path, ".", "model.safetensors", cause)


def test_a_hubs_name_for_a_model_is_not_fetched(tmp_path):
    assert_refused(tmp_path, "timm/resnet18.a1_in1k", "model.weights", "does not exist", "download")


def test_a_folder_without_one_clear_file(tmp_path):
    assert_refused(tmp_path, ".", "holds no safetensors file")
    with zipfile.ZipFile(tmp_path / "pytorch_model.bin", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    assert_refused(tmp_path, ".", "pickle such as pytorch_model.bin", "save_file")
    assert_refused(tmp_path, "pytorch_model.bin", "torch.save", "save_file")
    for name in ("a", "b"):
        save_file(MODEL, tmp_path / f"{name}.safetensors")
    assert_refused(tmp_path, ".", "a.safetensors, b.safetensors")
    (tmp_path / "model.safetensors.index.json").write_text("{}")
    assert_refused(tmp_path, ".", "several shards")
    (tmp_path / "model.safetensors").symlink_to("../blobs/0a1b")
    assert_refused(tmp_path, ".", "link to a file that is not there")
