"""Word-level text, from the reader to predict. The texts are generated."""

import gzip
from collections import Counter

import numpy as np
import pytest
import yaml
from federation import assignments
from labelled import simulate
from safetensors.numpy import load_file
from support import refused, run, run_json

SENTENCES = ["the cat sat on the mat", "a dog ran to the café", "it is # N and that was <unk>"]
MODEL = {"model.options": {"embedding": 12, "hidden": 12}, "data.num_steps": 7}
TRAINING = MODEL | {"local.optimizer": "adam", "local.lr": 0.03, "local.batch_size": 8, "rounds": 5}


def make_text(lines, seed):
    return "".join(f" {line} \n" for line in np.random.default_rng(seed).choice(SENTENCES, lines))


def words_of(text):
    return text.replace("\n", " <eos> ").split()


def vocabulary(*arguments):
    return yaml.safe_load(run("fl_data", "inspect", *arguments, "--schema").stdout)["vocabulary"].splitlines()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    data = folder / "ptb"
    data.mkdir()
    (data / "ptb.train.txt").write_text(make_text(200, 0))
    (data / "ptb.valid.txt").write_text(make_text(5, 1))
    (data / "ptb.test.txt").write_text(make_text(30, 2) + "it is # N and that was new\n")
    (data / "ptb.char.train.txt").write_text("t h e _ c a t\n")
    (data / "README").write_text("About the data\n")
    return data, *simulate(folder, "gru4rec", TRAINING | {"data.path": str(data)})


def next_word_probabilities(model, ids):
    """A row for each word given, by PyTorch's formula for a GRU."""
    tensors = {name: value.astype(np.float64) for name, value in load_file(model).items()}
    state = np.zeros(12)
    for word in ids:
        x = np.split(
            tensors["gru.weight_ih_l0"] @ tensors["embedding.weight"][word] + tensors["gru.bias_ih_l0"], 3
        )
        h = np.split(tensors["gru.weight_hh_l0"] @ state + tensors["gru.bias_hh_l0"], 3)
        reset, update = (1 / (1 + np.exp(-x[i] - h[i])) for i in (0, 1))
        state = (1 - update) * np.tanh(x[2] + reset * h[2]) + update * state
        odds = np.exp(tensors["output.weight"] @ state + tensors["output.bias"])
        yield odds / odds.sum()


def test_the_vocabulary_is_the_training_words_by_count(trained):
    counts = Counter(words_of((trained[0] / "ptb.train.txt").read_text()))
    ranked = sorted(counts, key=lambda word: (-counts[word], word.encode()))
    assert vocabulary(trained[0]) == ranked
    common = [word for word in ranked if word[0] != "<"][:3]
    assert set(vocabulary(trained[0], "--vocabulary", 5)) == {*common, "<eos>", "<unk>"}
    assert len(vocabulary(trained[0], "--vocabulary", 100)) == 100
    found = run_json("fl_data", "inspect", trained[0])["shards"][0]
    assert (found["train"]["words"], found["test"]["lines"], found["test"]["unknown_words"]) == (
        counts.total(),
        31,
        1,
    )


def test_perplexity_is_numpys_over_every_word_after_the_first(trained):
    data, model, test = trained
    known = vocabulary(data)
    ids = [
        known.index(word if word in known else "<unk>")
        for word in words_of((data / "ptb.test.txt").read_text())
    ]
    losses = [
        -np.log(row[target])
        for at in range(0, len(ids) - 1, 7)
        for row, target in zip(next_word_probabilities(model, ids[at : at + 7]), ids[at + 1 :], strict=False)
    ]
    scored = run_json("fl_model", "eval", model, "--data", data)
    assert scored["samples"] == len(losses) == len(ids) - 1
    assert scored["perplexity"] == pytest.approx(np.exp(np.mean(losses)), rel=1e-4)
    assert test["perplexity"] == pytest.approx(scored["perplexity"], rel=1e-4)
    assert test["perplexity"] < 2


def test_predict_lists_the_likeliest_next_words(trained):
    data, model, _ = trained
    known = vocabulary(data)
    *_, expected = next_word_probabilities(
        model, [known.index(word) for word in ["<eos>", "a", "<unk>", "ran"]]
    )
    found = run_json("fl_model", "predict", model, "a  fox", "ran", "--top", 3)
    assert found["unknown"] == ["fox"]
    assert [one["word"] for one in found["words"]] == [known[i] for i in np.argsort(-expected)[:3]]
    assert found["words"][0]["probability"] == pytest.approx(expected.max(), rel=1e-4)
    assert run("fl_model", "predict", model, "the cat").stdout.startswith("sat\t")


def test_shards_hold_every_line_and_train_as_real_processes(trained, tmp_path):
    data, _, _ = trained
    run("fl_data", "split", data, "--nodes", 2, "--out", tmp_path / "shards")
    for split in "train", "test":
        lines = [
            line for path in tmp_path.glob(f"shards/*/{split}.txt") for line in path.read_text().splitlines()
        ]
        assert sorted(lines) == sorted(map(str.strip, (data / f"ptb.{split}.txt").read_text().splitlines()))
    settings = TRAINING | {"data.path": f"{tmp_path}/shards/{{id}}", "data.vocabulary": 50, "rounds": 1}
    model, _ = simulate(tmp_path, "gru4rec", settings)
    apart, _ = simulate(tmp_path, "gru4rec", settings, "--processes", name="apart")
    assert apart.read_bytes() == model.read_bytes()
    assert load_file(model)["embedding.weight"].shape == (50, 12)
    listed = run_json("fl_model", "predict", model, "the", "--top", 50)["words"]
    assert sorted(one["word"] for one in listed) == sorted(vocabulary(data))


def test_sites_without_a_schema_share_one_vocabulary(tmp_path):
    (tmp_path / "0.txt").write_text("red green green\n" * 9)
    (tmp_path / "1.txt").write_text("blue red red\n" * 9)
    settings = MODEL | {"data.path": f"{tmp_path}/{{id}}.txt", "data.format": "text", "data.test": 0.2}
    model, test = simulate(tmp_path, "gru4rec", settings)
    assert test["perplexity"] == pytest.approx(np.exp(test["loss"]))
    listed = run_json("fl_model", "predict", model, "red")["words"]
    assert {one["word"] for one in listed} == {"red", "green", "blue", "<eos>", "<unk>"}
    flags = [tmp_path / "recipe.yaml", *assignments(settings)]
    refused("fl_jobgen", *flags, words=["data.vocabulary", "a word on each line"], cwd=tmp_path)
    (tmp_path / "vocab.txt").write_text("red 27\ngreen 18\n")
    run("fl_jobgen", *flags, "--set", "data.vocabulary=vocab.txt", cwd=tmp_path)


@pytest.mark.parametrize("seed", range(6))
def test_any_way_of_saving_a_text_gives_pythons_words(tmp_path, seed):
    random = np.random.default_rng(seed)
    pieces = ["a", "é", "語", '"', "#", "😀", " ", " ", "\t", "\u00a0", "\u3000", "\n"]
    text = "".join(random.choice(pieces, 60000)) + "end"
    saved = text.replace("\n", ["\n", "\r\n", "\r"][seed % 3]).encode(["utf-8-sig", "utf-16"][seed % 2])
    (tmp_path / "book.txt").write_bytes(gzip.compress(saved, 1) if seed > 3 else saved)
    run(
        "fl_data", "split", tmp_path / "book.txt", "--format", "text", "--nodes", 1, "--out", tmp_path / "out"
    )
    assert words_of((tmp_path / "out/0/train.txt").read_text()) == words_of(text + "\n")
    assert set(vocabulary(tmp_path / "out")) == {*words_of(text), "<unk>"}


def test_a_text_of_one_line_is_dealt_out_too(tmp_path):
    (tmp_path / "text8").write_text("the cat is in the hat and " * 1000 + "x" * 600)
    run("fl_data", "split", tmp_path / "text8", "--nodes", 2, "--out", tmp_path / "out")
    words = [(tmp_path / f"out/{node}/train.txt").read_text().split() for node in (0, 1)]
    assert sorted(map(len, words)) == [3001, 4000]
    assert (words[0] + words[1]).count("<unk>") == 1


def test_prose_is_told_from_a_click_log_and_bad_bytes_are_placed(tmp_path):
    path = tmp_path / "train.txt"
    path.write_text("book pen lamp\npen book\nlamp book pen ink\n")
    assert run_json("fl_data", "inspect", tmp_path)["format"] == "sessions"
    prose = "It was the best of times, and the worst.\nThe café is open.\n"
    path.write_text(prose)
    assert run_json("fl_data", "inspect", tmp_path)["format"] == "text"
    path.write_bytes(prose.encode("latin-1"))
    refused("fl_data", "inspect", tmp_path, words=["train.txt:2", "UTF-8"])
