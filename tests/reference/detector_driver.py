"""Runs a detector in nn/, through detector_driver.c, on batches that torchvision's twin can take too."""

from dataclasses import dataclass

import numpy as np
import torch
from nn_driver import DRIVER, run_driver

PARAMETER, STATISTIC, FROZEN = range(3)
CROWD = 2
BOX = (np.float32, 4)
OBJECT = np.dtype([("box", *BOX), ("label", np.int32), ("kind", np.int32)])
DETECTION = np.dtype([("box", *BOX), ("label", np.int32), ("score", np.float32)])
ANCHOR = np.dtype(
    [*((name, np.int32) for name in ("picture", "level", "index", "is_object")), ("deltas", *BOX)]
)
REGION = np.dtype(
    [("picture", np.int32), ("level", np.int32), ("box", *BOX), ("target", np.int32), ("deltas", *BOX)]
)


@dataclass
class Batch:
    sizes: list  # height, width
    objects: list
    inputs: torch.Tensor

    def request(self, trains):
        scenes = [
            {"height": height, "width": width, "objects": len(objects)}
            for (height, width), objects in zip(self.sizes, self.objects, strict=True)
        ]
        _, _, height, width = self.inputs.shape
        return {"trains": trains, "height": height, "width": width, "scenes": scenes}

    def arrays(self):
        return [*self.objects, self.inputs]

    def targets(self, dtype=torch.float32):
        kept = [objects[objects["kind"] != CROWD] for objects in self.objects]
        return [{"boxes": tensor(o["box"]).to(dtype), "labels": tensor(o["label"]).long() + 1} for o in kept]


def tensor(array):
    return torch.from_numpy(array.copy())


def random_objects(random, count, height, width, classes):
    """Of all sizes and kinds. Every other one has whole coordinates, with which anchors tie."""
    size = np.array([width, height])
    sides = np.exp(random.uniform(np.log(3), np.log(size), (count, 2)))
    corner = random.uniform(0, 1, (count, 2)) * (size - sides)
    objects = np.zeros(count, OBJECT)
    objects["box"] = np.hstack([corner, corner + sides])
    objects["box"][::2] = objects["box"][::2].round()
    objects["label"] = random.integers(classes, size=count)
    objects["kind"] = np.arange(count) % 5 % 3
    return objects


def random_batch(seed, pictures, classes, multiple=32):
    """`pictures` has a height, a width and a number of objects for each."""
    random = np.random.default_rng(seed)
    padded = [-(-max(picture[axis] for picture in pictures) // multiple) * multiple for axis in (0, 1)]
    inputs = torch.zeros(len(pictures), 3, *padded)
    for room, (height, width, _) in zip(inputs, pictures, strict=True):
        patches = tensor(random.standard_normal((1, 3, height // 16 + 2, width // 16 + 2), np.float32))
        room[:, :height, :width] = torch.nn.functional.interpolate(patches, (height, width), mode="bilinear")
        room[:, :height, :width] += 0.3 * tensor(random.standard_normal((3, height, width), np.float32))
    objects = [random_objects(random, count, height, width, classes) for height, width, count in pictures]
    return Batch([picture[:2] for picture in pictures], objects, inputs)


class Records:
    """What the driver wrote, in order."""

    def __init__(self, verb, job, arrays=(), path=""):
        given = b"".join(np.asarray(array).tobytes() for array in arrays)
        self.rest = memoryview(run_driver(verb, job, given, path, DRIVER.with_name("detector_driver")))

    def take(self, dtype):
        size = int.from_bytes(self.rest[:8], "little")
        record, self.rest = self.rest[8 : 8 + size], self.rest[8 + size :]
        return np.frombuffer(record, dtype)

    def take_plan(self):
        return self.take(ANCHOR), self.take(REGION)

    def take_detections(self, batch):
        return self.take(np.float32), [self.take(DETECTION) for _ in batch.sizes]


class Detector:
    """`job` gives a model, its classes and its options, or else the probe."""

    def __init__(self, job, seed=None):
        self.job, self.kinds, self.shapes = job, {}, {}
        records = Records("start", job | ({} if seed is None else {"seed": seed}))
        record = records.take(np.uint8)
        while records.rest:
            name = record.tobytes().decode()
            self.kinds[name], *self.shapes[name] = records.take(np.int64).tolist()
            record = records.take(np.uint8)
        self.start = None if seed is None else self.split(record.view(np.float32))

    def split(self, values):
        ends = np.cumsum([np.prod(shape) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.split(values, ends[:-1]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def call(self, verb, passes, arrays, path="", **settings):
        """`passes` pairs each batch with whether to train on it."""
        job = self.job | {"threads": 1} | settings
        job["max_batch"] = max(len(batch.sizes) for batch, _ in passes)
        job["passes"] = [batch.request(trains) for batch, trains in passes]
        return Records(verb, job, arrays, path)

    def run(self, twin, passes, path="", extra=(), **settings):
        """From the twin's weights."""
        weights = twin.state_dict()
        arrays = [weights[name] for name in self.shapes]
        arrays += [array for batch, _ in passes for array in (*batch.arrays(), *extra)]
        return self.call("run", passes, arrays, path, **settings)

    def take_ending(self, records):
        """The weights, and the velocity."""
        return self.split(records.take(np.float32)), self.split(records.take(np.float32)[2:])


def in_pixels(regions, model):
    finest = 8 if model == "faster_rcnn_tiny" else 4
    return regions["box"] * (finest << regions["level"])[:, None].astype(np.float32)
