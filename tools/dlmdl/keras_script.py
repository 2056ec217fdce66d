"""Trains a model with TensorFlow and Keras 3. `fl_model compile` wrote this script from a .dlmdl file.

The model and its settings are at the end. Run it with --help for the options.
"""

import argparse
import gzip
import json
import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import keras
import numpy as np
import tensorflow as tf
from keras import initializers, layers, ops

Tensor = Any
Pair = tuple[int, int]


@dataclass(frozen=True)
class Settings:
    """Intervals count steps, and 0 is never."""

    read: Callable[["Settings", str], "Split"]
    shape: tuple[int, ...]
    classes: int
    divide_by: float
    loss: str
    sum_steps: bool
    top_k: int
    batch_size: int
    iteration: int
    train_display: int
    test_batch_size: int
    test_iteration: int
    test_interval: int
    checkpoint_interval: int
    retrain: bool
    data_path: str | None
    label_path: str | None
    test_data_path: str | None
    test_label_path: str | None
    checkpoint_path: str | None
    log_out: str | None


def refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(2)


# Data. Each reader gives the split "train" or "test", which may be empty. Images have their channels last.


@dataclass(frozen=True)
class Split:
    labels: Tensor
    inputs: Callable[[Tensor], Tensor]  # of the samples with these indices


EMPTY = Split(np.zeros(0), np.zeros_like)


def folder_of(settings: Settings, split: str) -> Path:
    given = (settings.test_data_path if split == "test" else None) or settings.data_path
    folder = Path(given or refuse("the model names no data_path; give --data")).expanduser()
    if (folder / "data.mdb").exists():
        refuse(f"{folder} is an LMDB database; give --data, with the files that it was made from")
    if not folder.is_dir():
        refuse(f"{folder} is not a folder; give --data")
    return folder


def content_of(path: Path) -> bytes:
    content = path.read_bytes()
    return gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content


def lines_of(path: Path) -> list[str]:
    content = content_of(path)
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").splitlines()


def read_mnist(settings: Settings, split: str) -> Split:
    folder, stem = folder_of(settings, split), "train" if split == "train" else "t10k"
    paths = [sorted(folder.glob(f"{stem}-{kind}*ubyte*")) for kind in ("images", "labels")]
    if not all(paths):
        return EMPTY
    images = np.frombuffer(content_of(paths[0][0]), np.uint8, offset=16)
    labels = np.frombuffer(content_of(paths[1][0]), np.uint8, offset=8)
    if images.size != labels.size * 28 * 28:
        refuse(f"{paths[0][0]} does not hold an image of 28x28 for each label of {paths[1][0]}")
    return Split(labels, lambda chosen: images.reshape(-1, 28, 28, 1)[chosen])


def read_cifar10(settings: Settings, split: str) -> Split:
    folder = folder_of(settings, split)
    paths = sorted(folder.rglob("data_batch*.bin" if split == "train" else "test_batch*.bin"))
    content = np.frombuffer(b"".join(map(content_of, paths)), np.uint8)
    if content.size % 3073:
        refuse(f"{folder} does not hold whole CIFAR-10 records, of 3,073 bytes each")
    records = content.reshape(-1, 3073)
    return Split(
        records[:, 0], lambda chosen: records[chosen, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    )


def read_jpeg(settings: Settings, split: str) -> Split:
    if split == "test" and not settings.test_data_path:
        return EMPTY
    folder = folder_of(settings, split)
    given = settings.label_path if split == "train" else settings.test_label_path
    listing = Path(given).expanduser() if given else min(folder.glob("*label*.txt"), default=None)
    if not listing:
        refuse(f"{folder} holds no label file, such as labels.txt")
    pictures = [path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png")]
    by_name = {name: path for path in sorted(pictures) for name in (path.stem, path.name)}
    paths, labels = [], []
    for number, line in enumerate(lines_of(listing), 1):
        if not (words := line.split()):
            continue
        path = by_name.get(line.rsplit(None, 1)[0].strip()) or by_name.get(words[0])
        if not path or not words[-1].isdecimal():
            refuse(f"{listing}:{number}: a line must hold the stem of an image in {folder}, and its class")
        paths.append(path)
        labels.append(int(words[-1]))

    def load(path: Path) -> Tensor:
        try:
            image = tf.io.decode_image(path.read_bytes(), settings.shape[2], expand_animations=False)
        except tf.errors.InvalidArgumentError:
            refuse(f"{path} is not a whole JPEG or PNG picture")
        return tf.image.resize(image, settings.shape[:2], antialias=True)

    return Split(np.array(labels), lambda chosen: np.stack([load(paths[i]) for i in chosen]))


def read_ptb(settings: Settings, split: str) -> Split:
    def words_of(name: str) -> list[str]:
        path = min(folder_of(settings, name).glob(f"*{name}.txt"), default=None)
        return [word for line in lines_of(path) for word in (*line.split(), "<eos>")] if path else []

    counts = Counter(words_of("train"))
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    marks = ["<eos>", "<unk>"]
    kept = {*[word for word in ranked if word not in marks][: settings.classes - len(marks)], *marks}
    known = {
        word: index
        for index, word in enumerate(word for word in dict.fromkeys(ranked + marks) if word in kept)
    }
    text = np.array([known.get(word, known["<unk>"]) for word in words_of(split)], np.int32)
    steps = settings.shape[0]
    length = max(len(text) - 1, 0) // steps * steps
    return Split(
        text[1 : length + 1].reshape(-1, steps), lambda chosen: text[:length].reshape(-1, steps)[chosen]
    )


# Layers, with Caffe's meanings where Keras has others.

ORIGINAL_NAMES: dict[str, str] = {}
FORGET_BIASES: dict[str, float] = {}


def named(name: str) -> str:
    """A name that TensorFlow accepts and that no other layer has."""
    accepted = re.sub(r"[^A-Za-z0-9_]", "_", name).lstrip("_") or "layer"
    while ORIGINAL_NAMES.setdefault(accepted, name) != name:
        accepted += "_"
    return accepted


def channels_first(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 3, 1, 2)) if len(x.shape) == 4 else x


def channels_last(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 2, 3, 1)) if len(x.shape) == 4 else x


def reshape(x: Tensor, *shape: int) -> Tensor:
    """Both shapes count as channels, height, width."""
    return channels_last(layers.Reshape(shape)(channels_first(x)))


def reduce(x: Tensor, operation: str, *axes: int) -> Tensor:
    terms = ops.abs(x) if operation == "abs_sum" else ops.square(x) if operation == "square_sum" else x
    return channels_last((ops.mean if operation == "mean" else ops.sum)(channels_first(terms), axes, True))


def relu(x: Tensor, slope: float) -> Tensor:
    return ops.relu(x) - slope * ops.relu(-x) if slope else ops.relu(x)


def dropout(x: Tensor, rate: float) -> Tensor:
    return layers.Dropout(rate)(x)


def pad(x: Tensor, before: Pair, after: Pair, value: float = 0) -> Tensor:
    return ops.pad(x, ((0, 0), *zip(before, after, strict=True), (0, 0)), constant_values=value)


def padded_for(x: Tensor, kernel: Pair, stride: Pair, before: Pair, output: Pair, value: float) -> Tensor:
    after = [max((output[i] - 1) * stride[i] + kernel[i] - x.shape[i + 1] - before[i], 0) for i in (0, 1)]
    return pad(x, before, (after[0], after[1]), value)


def max_pool(x: Tensor, kernel: Pair, stride: Pair, before: Pair, output: Pair) -> Tensor:
    return ops.max_pool(padded_for(x, kernel, stride, before, output, -3e38), kernel, stride)


def avg_pool(x: Tensor, kernel: Pair, stride: Pair, before: Pair, output: Pair, counted: Pair) -> Tensor:
    """An average is over the window's cells in the image, and in a border of `counted` zeros."""

    def cells(i: int) -> Tensor:
        starts = stride[i] * np.arange(output[i]) - before[i]
        return np.minimum(starts + kernel[i], x.shape[i + 1] + counted[i]) - np.maximum(starts, -counted[i])

    weights = (math.prod(kernel) / np.outer(cells(0), cells(1))[:, :, None]).astype(np.float32)
    return ops.average_pool(padded_for(x, kernel, stride, before, output, 0), kernel, stride) * weights


def lrn(x: Tensor, size: int, alpha: float, beta: float, k: float, within_channel: bool) -> Tensor:
    half = size // 2
    if within_channel:
        mean = ops.average_pool(pad(ops.square(x), (half, half), (half, half)), size, 1)
    else:
        squares = ops.pad(ops.square(x), ((0, 0), (0, 0), (0, 0), (half, half)))
        mean = sum(squares[..., i : i + x.shape[-1]] for i in range(size)) / size
    return x * ops.power(k + alpha * mean, -beta)


def forget_bias(name: str, value: float) -> Callable[..., Tensor]:
    """Starts an LSTM's forget gate at `value`, and its other gates at 0."""
    FORGET_BIASES[name] = value
    return lambda shape, dtype=None: np.repeat(np.array([0, value, 0, 0], np.float32), shape[0] // 4)


def scaled(variance: float, mode: str, distribution: str) -> Any:
    return initializers.VarianceScaling(variance, f"fan_{mode}", distribution)


# Weights that Flurry trained.


def read_safetensors(path: Path) -> dict[str, Tensor]:
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    return {
        name: np.frombuffer(
            content, "<f4", math.prod(entry["shape"]), start + entry["data_offsets"][0]
        ).reshape(entry["shape"])
        for name, entry in json.loads(content[8:start]).items()
        if entry.get("dtype") == "F32"
    }


def convert_cell(layer: Any, name: str, own: dict[str, Tensor]) -> list[Tensor]:
    def ordered(tensor: Tensor) -> Tensor:
        if not isinstance(layer, layers.GRU):
            return tensor
        reset, update, new = np.split(tensor, 3)
        return np.concatenate([update, reset, new])

    kernel, recurrent = (ordered(own[f"weight_{part}_l0"]).T for part in ("ih", "hh"))
    biases = [ordered(own[key]) for key in sorted(own, reverse=True) if key.startswith("bias")]
    if name in FORGET_BIASES:
        biases[0] = biases[0] + forget_bias(name, FORGET_BIASES[name])(biases[0].shape)
    return [kernel, recurrent, np.stack(biases) if len(biases) > 1 else biases[0]]


def load_flurry_weights(model: Any, path: Path) -> None:
    """Flurry's tensors have PyTorch's layouts."""
    try:
        tensors = read_safetensors(path)
    except ValueError:
        refuse(f"{path} is not a safetensors file")
    for layer in filter(lambda layer: layer.weights, model.layers):
        name = ORIGINAL_NAMES[layer.name]
        own = {
            key.rpartition(".")[2]: value for key, value in tensors.items() if key.rpartition(".")[0] == name
        }
        if not own:
            refuse(f"{path} holds no tensors of the layer {name!r}")
        if isinstance(layer, layers.RNN):
            layer.set_weights(convert_cell(layer, name, own))
            continue
        values = [own[key] for key in ("weight", "bias", "running_mean", "running_var") if key in own]
        if isinstance(layer, layers.Conv2D):
            values[0] = values[0].transpose(2, 3, 1, 0)
        elif isinstance(layer, layers.Dense):
            values[0] = values[0].T
        elif isinstance(layer, layers.PReLU):
            values[0] = values[0].reshape(layer.weights[0].shape)
        layer.set_weights(values)


# Training.


def score(settings: Settings, labels: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """The mean loss and accuracy for each label."""
    labels, logits = tf.reshape(labels, [-1]), tf.reshape(logits, [-1, settings.classes])
    if settings.loss == "cross_entropy":
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    elif settings.loss == "mse":
        losses = tf.square(logits - tf.one_hot(labels, settings.classes))
    else:
        losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.one_hot(labels, settings.classes), logits)
    right = tf.math.in_top_k(labels, logits, settings.top_k)
    return tf.reduce_mean(losses), tf.reduce_mean(tf.cast(right, tf.float32))


def batch_of(settings: Settings, split: Split, chosen: Tensor) -> tuple[Tensor, Tensor]:
    inputs = split.inputs(chosen)
    if settings.read is not read_ptb:
        inputs = inputs.astype(np.float32) / settings.divide_by
    return inputs, split.labels[chosen].astype(np.int32)


def shuffled(count: int, size: int, seed: int) -> Iterator[Tensor]:
    random = np.random.default_rng(seed)
    while True:
        order = random.permutation(count)
        yield from (order[start : start + size] for start in range(0, count, size))


def figures(settings: Settings, loss: float, accuracy: float) -> dict[str, float]:
    more = {"perplexity": math.exp(min(loss, 700))} if settings.read is read_ptb else {}
    return {"loss": loss, "accuracy": accuracy, **more}


def evaluate(settings: Settings, predict: Callable[[Tensor], Tensor], test: Split) -> dict[str, float]:
    size = settings.test_batch_size
    count = min(len(test.labels), settings.test_iteration * size or len(test.labels))
    sums = np.zeros(2)
    for start in range(0, count, size):
        inputs, labels = batch_of(settings, test, np.arange(start, min(start + size, count)))
        sums += np.array(score(settings, labels, predict(inputs))) * len(labels)
    return figures(settings, *(sums / count).tolist())


def report(settings: Settings, **record: object) -> None:
    print(json.dumps(record), flush=True)
    if settings.log_out:
        Path(settings.log_out).mkdir(parents=True, exist_ok=True)
        with open(Path(settings.log_out) / "keras.jsonl", "a") as log:
            print(json.dumps(record), file=log)


def checkpoint_of(settings: Settings) -> Path:
    folder = settings.checkpoint_path or refuse("the model names no checkpoint_path")
    return Path(folder).expanduser().absolute() / "model.weights.h5"


def save(settings: Settings, model: Any) -> None:
    path = checkpoint_of(settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"partial.{path.name}")
    model.save_weights(partial)
    partial.replace(path)


def restore(settings: Settings, model: Any) -> None:
    path = checkpoint_of(settings)
    if not path.exists():
        refuse(f"there is no {path} to resume from")
    try:
        model.load_weights(path)
    except ValueError:
        refuse(f"{path} is the checkpoint of another model")


def train(settings: Settings, model: Any, optimizer: Any, rate: Callable[[int], float], seed: int) -> None:
    data, test = settings.read(settings, "train"), settings.read(settings, "test")
    if len(data.labels) == 0:
        refuse(f"{folder_of(settings, 'train')} holds no training data for {settings.read.__name__}")
    if max(data.labels.max(), test.labels.max(initial=0)) >= settings.classes:
        refuse(f"the model's classes run from 0 to {settings.classes - 1}, but the data has a higher one")
    optimizer.build(model.trainable_variables)
    model.compile(optimizer)  # so that a checkpoint holds its state too
    if settings.retrain:
        restore(settings, model)

    def learn(inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        with tf.GradientTape() as tape:
            loss, accuracy = score(settings, labels, model(inputs, training=True))
            total = loss * (settings.shape[0] if settings.sum_steps else 1) + sum(model.losses)
        gradients = tape.gradient(total, model.trainable_variables)
        optimizer.apply(list(map(tf.convert_to_tensor, gradients)), model.trainable_variables)
        return loss, accuracy

    def is_due(step: int, interval: int) -> bool:
        return step == settings.iteration or (interval > 0 and step % interval == 0)

    learn, predict = tf.function(learn), tf.function(lambda inputs: model(inputs, training=False))
    done = int(optimizer.iterations.numpy())
    batches = shuffled(len(data.labels), settings.batch_size, seed + done)
    if settings.iteration <= done and len(test.labels):
        report(settings, step=done, test=evaluate(settings, predict, test))
    for step in range(done + 1, settings.iteration + 1):
        optimizer.learning_rate = rate(step - 1)
        scores = learn(*batch_of(settings, data, next(batches)))
        if is_due(step, settings.train_display):
            report(settings, step=step, train=figures(settings, *map(float, scores)))
        if is_due(step, settings.test_interval) and len(test.labels):
            report(settings, step=step, test=evaluate(settings, predict, test))
        if is_due(step, settings.checkpoint_interval) and settings.checkpoint_path:
            save(settings, model)


def main(settings: Settings, build: Callable[[], Any], optimizer: Any, rate: Callable[[int], float]) -> None:
    parser = argparse.ArgumentParser(description="Trains the model, and prints its figures as JSON lines.")
    parser.add_argument("--data", help="the data's folder, in place of the file's paths")
    parser.add_argument("--test-data", help="the test data's folder")
    parser.add_argument(
        "--iteration", type=int, default=settings.iteration, help="steps in all; 0 only tests"
    )
    parser.add_argument("--weights", type=Path, help="start from a model.safetensors that Flurry trained")
    parser.add_argument("--resume", action="store_true", default=settings.retrain, help="as RETRAIN does")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    settings = replace(settings, iteration=given.iteration, retrain=given.resume)
    if given.data:
        settings = replace(settings, data_path=given.data, label_path=None, test_data_path=None)
    if given.test_data:
        settings = replace(settings, test_data_path=given.test_data, test_label_path=None)
    keras.utils.set_random_seed(given.seed)
    model = build()
    report(settings, parameters=sum(math.prod(weight.shape) for weight in model.trainable_weights))
    try:
        if given.weights:
            load_flurry_weights(model, given.weights)
        train(settings, model, optimizer, rate, given.seed)
    except (OSError, EOFError, UnicodeError) as error:
        refuse(str(error))
