"""Makes .dlmdl models, and small data for each of their input layers."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import write_digits

# As the format's description gives them.
EXAMPLES = {
    "MNIST_LeNet": 431_080,
    "MNIST_RNN": 81_674,
    "PTB_multiLSTM": 4_651_600,
    "CIFAR10_CNN_caffe": 89_578,
    "CIFAR10_CNN_tf": 89_578,
    "JPEG_AlexNet": 10_066_769,
    "JPEG_AlexNet_dp": 10_066_769,
    "JPEG_AlexNet_mp": 10_066_769,
}
HOSTILE = "a\"b'c\\d\n'''\"\"\") ; open('pwned', 'w') # } %s%n {id} é🙂"
XAVIER = {"weight": {"type": "xavier"}, "bias": {"type": "uniform", "min": -0.1, "max": 0.1}}


def example(name):
    path = Path(os.environ.get("FL_TEST_DATA", "")).resolve() / "dlmdl" / f"{name}.dlmdl"
    if not path.exists():
        pytest.skip("needs IDLE's examples: set FL_TEST_DATA to a folder that holds dlmdl/")
    return path


class Model:
    """Each layer reads the one before it, unless it is told its links."""

    def __init__(self, source="mnist_input", name="Input", **attributes):
        self.layers = [{"type": source, "name": name, "inputs": {}, "attributes": attributes}]
        self.source, self.text = source, source == "ptb_input"
        self.last = f"{name}.{'text' if self.text else 'image'}"
        self.labels = {"targets": [f"{name}.targets"]} if self.text else {"labels": [f"{name}.label"]}
        self.options = {"data_path": "data", "batch_size": 16, "iteration": 4}
        self.cluster = [{"name": "worker0", "task": "worker"}]

    def add(self, kind, name=None, links=None, inputs=None, **attributes):
        name = name or f"{kind}{len(self.layers)}"
        if kind in ("conv", "fc"):
            attributes.setdefault("initializer", XAVIER)
        inputs = inputs or {"input": links or [self.last]}
        self.layers.append({"type": kind, "name": name, "inputs": inputs, "attributes": attributes})
        self.last = f"{name}.output"
        return self

    def end(self, optimizer="sgd", loss=None, **attributes):
        loss = loss or ("sequenceloss" if self.text else "softmaxwithloss")
        self.add(loss, "Loss", inputs={"logits": [self.last], **self.labels})
        return self.add(optimizer, "Optimizer", inputs={"loss": [self.last]}, **{"lr": 0.05, **attributes})

    def __getitem__(self, name):
        return next(layer for layer in self.layers if layer["name"] == name)

    def write(self, path, **options):
        document = {"layers": self.layers, "learning_option": self.options | options, "cluster": self.cluster}
        path.write_text(json.dumps(document, indent=2))
        return path


def small(*optimizer, **attributes):
    model = Model().add("conv", "Conv", kernel_size=[5, 5], num_output=4, stride=2).add("relu", "ReLU")
    return model.add("fc", "Fc", num_output=10).end(*optimizer, **attributes)


def branching():
    """With `reducing`, it has every type of layer that Caffe can run."""
    model = Model("jpeg_input", image_size=[13, 12, 3], num_class=10)
    model.add("conv", "Stem", kernel_size=[3, 3], num_output=12, padding="SAME").add("lrn", local_size=5)
    model.add("split", "Parts", axis=1, num_split=2, size_split=[4, 8])
    model.add("batchnorm", links=["Parts.output1"], epsilon=0.01, moving_average=0.5).add("prelu", "Wide")
    model.add("conv", kernel_size=[3, 3], num_output=8, group=2, padding="SAME", bias_term=False)
    model.add("elu", "Elu", alpha=0.7)
    model.add("eltwise", "Sum", links=["Elu.output", "Wide.output"], operation="SUM", scale=0.5)
    model.add("eltwise", "Max", links=["Sum.output", "Wide.output"], operation="MAX")
    model.add("conv", links=["Parts.output0"], kernel_size=[1, 2], num_output=8).add("sigmoid", "Gate")
    model.add("slice", "Cut", links=["Max.output"], begin=[0, 0, 1, 0], size=[-1, -1, 11, -1])
    model.add("eltwise", "Gated", links=["Cut.output", "Gate.output"], operation="MUL")
    model.add("pooling", "Top", pool_type="MAX", kernel_size=[3, 3], stride=2, padding="SAME")
    model.add("pooling", "Mean", links=["Gated.output"], pool_type="AVG", kernel_size=[2, 2], stride=2)
    model.add("concat", links=["Top.output", "Mean.output"], axis=1).add("relu", slope=0.1)
    model.add("lrn", local_size=3, norm_region="WITHIN_CHANNEL")
    model.add("pooling", pool_type="AVG", kernel_size=[2, 1]).add("reshape", shape=[-1, 4, -1, 3])
    return model.add("dropout", dropout_ratio=0.25).add("fc", num_output=10).end()


def reducing():
    model = Model().add("conv", "Conv", kernel_size=[4, 4], num_output=5, stride=3)
    for operation, axis in [("SUM", 2), ("MEAN", 2), ("ASUM", 2), ("SUMSQ", 1)]:
        model.add("reduction", operation, links=["Conv.output"], operation=operation, axis=axis, scale=0.02)
    model.add("concat", links=["SUM.output", "MEAN.output", "ASUM.output", "SUMSQ.output"], axis=-1)
    return model.add("prelu", channel_shared=True).add("fc", num_output=10).end()


def recurrent(cell, source="mnist_input", steps=28, **attributes):
    model = Model(source, num_steps=steps, hidden_size=12).add(cell, "Cell", **attributes)
    model.add("dropout_wrapper", input_dropout_ratio=0, output_dropout_ratio=0)
    model.add("multi_cells", num_cells=2).add("static_rnn", "Unrolled")
    return model.add("fc", num_output=10_000 if model.text else 10).end(lr=0.1 if cell == "rnn" else 0.5)


def write_cifar(folder, count=32):
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for name in ("data_batch_1.bin", "test_batch.bin"):
        records = random.integers(0, 256, (count, 3073), np.uint8)
        records[:, 0] = np.arange(count) % 10
        (folder / name).write_bytes(records.tobytes())


def write_pictures(folder, listing, size, classes, count=20, ending="jpg"):
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for i in range(count):
        Image.fromarray(random.integers(0, 256, (*size[:2], 3), np.uint8)).save(
            folder / f"image_{i}.{ending}"
        )
    listing.write_text("".join(f"image_{i} {i % classes}\n" for i in range(count)))


def write_ptb(folder, lines=16):
    """After the first word there are 20 words for each line, so no sample is short."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        rows = [" ".join(f"w{n}" for n in random.zipf(1.5, 19) % 90) for _ in range(lines)]
        (folder / f"ptb.{name}.txt").write_text(" the " + " \n ".join(rows) + " \n")


def write_data(path, folder, ending="jpg"):
    """Puts data where the model at `path` looks for it, when run in `folder`."""
    document = json.loads(path.read_text())
    options, source = document["learning_option"], document["layers"][0]
    for prefix in ("", "test_"):
        if not options.get(f"{prefix}data_path"):
            continue
        place = folder / options[f"{prefix}data_path"]
        if source["type"] == "jpeg_input":
            size, classes = source["attributes"]["image_size"], source["attributes"]["num_class"]
            write_pictures(place, folder / options[f"{prefix}label_path"], size, classes, ending=ending)
        elif source["type"] == "mnist_input":
            write_digits(place, 32, 20)
        else:
            (write_ptb if source["type"] == "ptb_input" else write_cifar)(place)


def prepare(model, folder, **options):
    """Writes model.dlmdl and its data in a new folder. Pictures are PNG, which every decoder reads alike."""
    folder.mkdir(exist_ok=True)
    if model.source == "jpeg_input":
        options |= {
            "label_path": "data/labels.txt",
            "test_data_path": "test",
            "test_label_path": "test/labels.txt",
        }
    path = model.write(folder / "model.dlmdl", **options)
    write_data(path, folder, "png")
    return path
