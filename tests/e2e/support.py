"""What the end-to-end tests share: running the built programs, and making and reading IDX data."""

import gzip
import json
import os
import resource
import struct
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FL_BUILD") or ROOT / "build").resolve()

# The lit segments of a seven-segment display for each digit, and each segment's rows and columns.
DIGITS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]
SEGMENTS = {
    "a": np.s_[4:7, 8:20],
    "b": np.s_[4:15, 17:20],
    "c": np.s_[13:24, 17:20],
    "d": np.s_[21:24, 8:20],
    "e": np.s_[13:24, 8:11],
    "f": np.s_[4:15, 8:11],
    "g": np.s_[13:16, 8:20],
}


def program(name):
    return str(BUILD / "bin" / name)


def sanitized():
    """Whether the build has a sanitizer, whose shadow memory no address-space cap has room for."""
    return "FLURRY_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()


def run(name, *arguments, status=0, timeout=120, memory_mib=None, **options):
    """Runs a built program, and fails unless it exits with `status`. Other options go to subprocess.run."""
    if memory_mib and not sanitized():
        options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_AS, (memory_mib << 20,) * 2)
    command = [program(name), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert result.returncode == status, f"{command} exited {result.returncode}:\n{result.stderr}"
    return result


def run_json(name, *arguments, **options):
    return json.loads(run(name, *arguments, "--json", **options).stdout)


def refused(name, *arguments, words, **options):
    """Fails unless the program exits 2 with one message that holds each of `words`."""
    message = run(name, *arguments, status=2, **options).stderr
    assert message.count("\n") == 1, message
    for word in words:
        assert str(word) in message, message


def write_idx(path, array):
    """Gzips the file if its name ends in .gz."""
    content = struct.pack(f">{1 + array.ndim}I", 0x800 | array.ndim, *array.shape)
    content += array.astype(np.uint8).tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content)


def read_idx(path):
    content = path.read_bytes()
    if content[:2] == b"\x1f\x8b":
        content = gzip.decompress(content)
    shape = struct.unpack_from(f">{content[3]}I", content, 4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)


def write_split(folder, split, images, labels, suffix=""):
    """`split` is "train" or "t10k"."""
    write_idx(folder / f"{split}-images-idx3-ubyte{suffix}", images)
    write_idx(folder / f"{split}-labels-idx1-ubyte{suffix}", labels)


def read_split(folder, split):
    """The images and the labels, gzipped or not."""
    return tuple(read_idx(min(folder.glob(f"{split}-{kind}-*"))) for kind in ("images", "labels"))


def make_digits(count, seed=0):
    """Shifted, noisy seven-segment digits, which any model learns quickly: count x 28 x 28, and labels."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(count) % 10).astype(np.uint8)
    images = np.zeros((count, 28, 28), np.uint8)
    for image, label in zip(images, labels, strict=True):
        for segment in DIGITS[label]:
            image[SEGMENTS[segment]] = random.integers(160, 256, image[SEGMENTS[segment]].shape)
        image[:] = np.roll(image, random.integers(-1, 2, 2), (0, 1))
    return images, labels


def write_digits(folder, train=400, test=100, seed=0):
    write_split(folder, "train", *make_digits(train, seed))
    write_split(folder, "t10k", *make_digits(test, seed + 1))
    return folder


def snapshot(folder):
    """Every file's content by its relative path, to show that a command changed nothing."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
