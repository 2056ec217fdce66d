"""fl_data split and inspect."""

import gzip
import resource
import signal
import struct

import numpy as np
import pytest
import yaml
from support import make_digits, read_split, refused, run, run_json, snapshot, write_idx, write_split

IMAGES = "train-images-idx3-ubyte"
LABELS = "train-labels-idx1-ubyte"


def samples(folders, split):
    pairs = [zip(*read_split(folder, split), strict=True) for folder in folders]
    return sorted((image.tobytes(), int(label)) for pair in pairs for image, label in pair)


def split(source, out, nodes, *options):
    run("fl_data", "split", source, "--nodes", nodes, "--out", out, *options)
    return [out / str(node) for node in range(nodes)]


@pytest.mark.parametrize("partition", ["iid", "shards", "dirichlet"])
def test_every_sample_is_used_exactly_once(digits, tmp_path, partition):
    shards = split(digits, tmp_path / "out", 7, "--partition", partition)
    for name in ("train", "t10k"):
        assert samples(shards, name) == samples([digits], name)
    schema = yaml.safe_load((tmp_path / "out/schema.yaml").read_text())
    assert (schema["version"], schema["nodes"], schema["classes"], schema["height"]) == (1, 7, 10, 28)


def test_real_mnist_keeps_its_label_counts(mnist, tmp_path):
    split(mnist, tmp_path, 4)
    shards = run_json("fl_data", "inspect", tmp_path)["shards"]
    assert [shard["train"]["samples"] for shard in shards] == [15000] * 4
    counts = np.sum([shard["train"]["labels"] for shard in shards], axis=0)
    assert counts.tolist() == np.bincount(read_split(mnist, "train")[1]).tolist()


def test_the_seed_alone_decides_the_deal(digits, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        split(digits, tmp_path / name, 3, "--seed", seed)
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b")
    assert snapshot(tmp_path / "a/0") != snapshot(tmp_path / "c/0")


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}-{kind}-idx{rank}-ubyte.gz",
        "{split}-{kind}.idx{rank}-ubyte",
        "raw/{split}-{kind}-idx{rank}-ubyte",
        "MNIST/raw/{split}-{kind}-idx{rank}-ubyte",
        "{split}-{kind}-idx{rank}-ubyte/{split}-{kind}-idx{rank}-ubyte",
        "emnist-digits-{split}-{kind}-idx{rank}-ubyte.gz",
        "{split}_{kind}.idx",
    ],
)
@pytest.mark.parametrize("upper", [False, True])
def test_files_are_found_under_the_names_people_have(digits, tmp_path, pattern, upper):
    source = tmp_path / "source"
    for name in ("t10k", "train"):
        for kind, array in zip(("images", "labels"), read_split(digits, name), strict=True):
            path = source / pattern.format(split=name, kind=kind, rank=array.ndim)
            path = path.with_name(path.name.upper()) if upper else path
            write_idx(path, array)
            path.with_name("._" + path.name).write_bytes(b"\0\5\x16\7")
            path.with_name(path.name + ".md5").write_text("0")
    shards = split(source, tmp_path / "out", 2)
    for name in ("train", "t10k"):
        assert samples(shards, name) == samples([digits], name)
    named = run_json("fl_data", "inspect", path)
    assert (named["train"], named["test"]) == (400, 0)


def test_gzip_is_known_by_content_and_may_have_several_members(digits, tmp_path):
    expected = samples([digits], "train")
    content = (digits / IMAGES).read_bytes()
    (digits / IMAGES).write_bytes(gzip.compress(content[:999]) + gzip.compress(content[999:]))
    (digits / LABELS).rename(digits / f"{LABELS}.gz")
    assert samples(split(digits, tmp_path / "out", 1), "train") == expected


def test_a_packed_copy_is_fine_but_a_different_file_is_ambiguous(digits):
    write_split(digits, "train", *read_split(digits, "train"), suffix=".gz")
    assert run_json("fl_data", "inspect", digits)["train"] == 400
    write_split(digits, "train", *make_digits(400, seed=9), suffix=".gz")
    refused("fl_data", "inspect", digits, words=[f"{IMAGES}.gz", "differ"])


def test_two_datasets_in_a_folder_must_be_named(digits, tmp_path):
    write_split(digits, "emnist-letters-train", *make_digits(30))
    refused("fl_data", "inspect", digits, words=["different datasets"])
    test = digits / "t10k-images-idx3-ubyte"
    shards = split(digits / f"emnist-letters-{IMAGES}", tmp_path / "out", 2, "--test", test)
    assert samples(shards, "train") == samples([digits], "emnist-letters-train")
    assert samples(shards, "t10k") == samples([digits], "t10k")


def header(*sizes):
    return struct.pack(f">{1 + len(sizes)}I", 0x800 | len(sizes), *sizes)


DAMAGE = {
    "empty": (lambda content: b"", "truncated"),
    "cut": (lambda content: content[:-1], "truncated"),
    "cut gzip": (lambda content: gzip.compress(content)[:-3], "truncated"),
    "cut then gzipped": (lambda content: gzip.compress(content[:-1]), "truncated"),
    "bad checksum": (lambda content: gzip.compress(content)[:-8] + bytes(8), "damaged gzip"),
    "junk": (lambda content: content + b"\n", "extra bytes"),
    "junk after gzip": (lambda content: gzip.compress(content) + b"junk", "junk"),
    "web page": (lambda content: b"<html>Not found</html>", "not an IDX file"),
    "floats": (lambda content: b"\0\0\x0d" + content[3:], "unsigned bytes"),
    "swapped": (lambda content: header(400) + bytes(400), "swapped"),
    "fewer images": (lambda content: header(399, 28, 28) + content[16:-784], "counts differ"),
    "absurd count": (lambda content: header(2**32 - 1, 28, 28), "limit"),
    "absurd side": (lambda content: header(400, 2**32 - 1, 2**32 - 1), "limit"),
    "absurd product": (lambda content: header(10**7, 4096, 4096), "limit"),
    "hollow gzip": (lambda content: gzip.compress(header(400, 4096, 4096)), "truncated"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused_and_the_earlier_split_stays(digits, tmp_path, damage):
    out = tmp_path / "out"
    split(digits, out, 2)
    before = snapshot(out)
    change, cause = DAMAGE[damage]
    (digits / IMAGES).write_bytes(change((digits / IMAGES).read_bytes()))
    refused(
        "fl_data", "split", digits, "--nodes", 3, "--out", out, words=[digits / IMAGES, cause], memory_mib=128
    )
    assert snapshot(out) == before


def test_a_shard_is_checked_against_its_schema(digits, tmp_path):
    out = tmp_path / "out"
    shard = split(digits, out, 2)[1]
    images, labels = read_split(shard, "train")
    write_split(shard, "train", images, np.where(np.arange(200) == 7, 10, labels))
    refused("fl_data", "inspect", shard, words=[shard / LABELS, "sample 7 has label 10"])
    write_split(shard, "train", images[:, 1:], labels)
    refused("fl_data", "inspect", out, words=[shard / IMAGES, "1x27x28"])
    (shard / LABELS).unlink()
    refused("fl_data", "inspect", out, words=[shard / IMAGES, "no labels"])
    shard.rename(tmp_path / "moved")
    refused("fl_data", "inspect", out, words=[shard, "does not exist"])


def test_an_empty_shard_is_valid(tmp_path):
    write_split(tmp_path / "two", "train", *make_digits(2))
    empty = run_json("fl_data", "inspect", split(tmp_path / "two", tmp_path / "out", 3)[2])
    assert (empty["train"], empty["test"], empty["classes"]) == (0, 0, 2)


def test_splitting_again_replaces_only_its_own_files(digits, tmp_path):
    out = tmp_path / "out"
    split(digits, out, 5)
    for name in ("0/notes.txt", "4/notes.txt"):
        (out / name).write_text("mine")
    split(digits, out, 2)
    split(digits, tmp_path / "fresh", 2)
    assert snapshot(out) == snapshot(tmp_path / "fresh") | {"0/notes.txt": b"mine", "4/notes.txt": b"mine"}
    assert sorted(path.name for path in out.iterdir()) == ["0", "1", "4", "schema.yaml"]


def test_a_split_replaces_neither_its_input_nor_foreign_shards(digits, tmp_path):
    out = tmp_path / "out"
    shard = split(digits, out, 2)[1]
    before = snapshot(out)
    refused("fl_data", "split", shard, "--nodes", 1, "--out", out, words=["its own input"])
    assert snapshot(out) == before
    (out / "schema.yaml").write_text(run("fl_data", "inspect", out, "--schema").stdout)
    refused("fl_data", "split", digits, "--nodes", 2, "--out", out, words=["schema.yaml", "did not write"])
    (out / "schema.yaml").unlink()
    refused("fl_data", "split", digits, "--nodes", 2, "--out", out, words=["did not write"])
    assert snapshot(out).items() <= before.items()


def test_a_failed_write_leaves_the_earlier_split(digits, tmp_path):
    def cap_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000))

    out = tmp_path / "out"
    split(digits, out, 3)
    before = snapshot(out)
    result = run("fl_data", "split", digits, "--nodes", 2, "--out", out, status=1, preexec_fn=cap_file_size)
    assert "cannot write" in result.stderr
    assert snapshot(out) == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version: 1", "version: 2", "version 2"),
        ("classes:", "clases:", "schema.yaml:6: unknown key 'clases'; did you mean classes"),
        ("height: 28", "height: tall", "height must be a whole number"),
        ("width: 28\n", "", "lacks the key 'width'"),
        ("seed: 1", "unfinished: true", "stopped part-way"),
    ],
)
def test_a_bad_schema_is_refused(digits, tmp_path, old, new, cause):
    split(digits, tmp_path, 2)
    schema = tmp_path / "schema.yaml"
    schema.write_text(schema.read_text().replace(old, new))
    refused("fl_data", "inspect", tmp_path, words=[schema, cause])
