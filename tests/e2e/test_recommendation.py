"""gru4rec from a click log to recommendations."""

import json
import shutil
import subprocess
import time

import numpy as np
import pytest
from clicks import click_rows, lines_text, make_sessions, real_log, table_text, write
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import program, refused, run, run_json

TRAIN = make_sessions(600)
TEST = [*make_sessions(80, seed=1), ["new", "214500003", "214500004"], ["214500005", "new", "214500006"]]
SMALL = {
    "model.options.embedding": 16,
    "model.options.hidden": 16,
    "local.batch_size": 32,
    "rounds": 3,
    "local.lr": 0.1,
    "local.lr_multipliers": "{}",
}


def options(settings):
    return [word for key, value in (SMALL | settings).items() for word in ("--set", f"{key}={value}")]


def simulate(job_dir, settings, *more):
    result = run("fl_sim", "gru4rec", "--job-dir", job_dir, *options(settings), *more)
    return job_dir / "model.safetensors", result.stderr


def rounds_of(job_dir):
    return [json.loads(line) for line in (job_dir / "metrics.jsonl").read_text().splitlines()]


def metadata_of(model):
    with safe_open(model, "np") as file:
        return file.metadata()


def items_of(model):
    return json.loads(metadata_of(model)["flurry.model"])["labels"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Holds the raw `logs`, their `shards`, and the `job` that trained on those."""
    folder = tmp_path_factory.mktemp("shop")
    write(folder / "logs/train.tsv", table_text(click_rows([*TRAIN, ["214500001"]])))
    write(folder / "logs/test.tsv", table_text(click_rows(TEST)))
    run("fl_data", "split", folder / "logs", "--nodes", 4, "--out", folder / "shards")
    simulate(folder / "job", {"data.path": folder / "shards/{id}"})
    return folder


class Reference:
    """The saved model in NumPy and double precision, by the equations of torch.nn.GRU."""

    def __init__(self, model):
        self.tensors = {name: tensor.astype(np.float64) for name, tensor in load_file(model).items()}
        self.items = items_of(model)
        self.rows = {item: row for row, item in enumerate(self.items)}

    def scores(self, session):
        """The scores after each click."""
        embedding = self.tensors["embedding.weight"]
        gru = [self.tensors[f"gru.{kind}_l0"] for kind in ("weight_ih", "bias_ih", "weight_hh", "bias_hh")]
        state = np.zeros(gru[2].shape[1])
        for item in session:
            vector = embedding[self.rows[item]] if item in self.rows else np.zeros(embedding.shape[1])
            from_input = np.split(gru[0] @ vector + gru[1], 3)
            from_state = np.split(gru[2] @ state + gru[3], 3)
            reset, update = (1 / (1 + np.exp(-from_input[gate] - from_state[gate])) for gate in (0, 1))
            state = (1 - update) * np.tanh(from_input[2] + reset * from_state[2]) + update * state
            yield self.tensors.get("output.weight", embedding) @ state + self.tensors["output.bias"]

    def evaluate(self, sessions):
        ranks, losses = [], []
        for session in sessions:
            for scores, target in zip(self.scores(session[:-1]), session[1:], strict=True):
                if target in self.rows:
                    own = scores[self.rows[target]]
                    ranks.append((scores >= own).sum())
                    losses.append(np.logaddexp.reduce(scores) - own)
                else:
                    ranks.append(np.inf)
        ranks = np.array(ranks)
        return {
            "recall_at_20": np.mean(ranks <= 20),
            "mrr_at_20": np.mean((ranks <= 20) / ranks),
            "loss": np.mean(losses),
        }


def test_eval_and_the_rounds_report_what_numpy_finds_from_the_file(shop):
    model = shop / "job/model.safetensors"
    expected = Reference(model).evaluate(TEST)
    assert expected["mrr_at_20"] > 0.4  # chance is 0.06
    report = run_json("fl_model", "eval", model, "--data", shop / "logs")
    assert {name: report[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert report["samples"] == sum(len(session) - 1 for session in TEST)
    assert (report["sessions"], report["unknown_targets"]) == (len(TEST), 1)
    last = rounds_of(shop / "job")[-1]
    assert last["test"] == pytest.approx(expected, rel=1e-4)
    assert (last["samples"], list(last["train"])) == (len(TRAIN), ["loss"])


def test_ties_are_ranked_against_the_model(shop, tmp_path):
    model = shop / "job/model.safetensors"
    items = items_of(model)
    log = write(tmp_path / "log.txt", lines_text([[items[9], items[0], items[1]]]))
    for tied, recall, mrr in [(20, 1, 1 / 20), (21, 0, 0)]:
        tensors = {name: np.zeros_like(tensor) for name, tensor in load_file(model).items()}
        tensors["output.bias"][:tied] = 1
        save_file(tensors, tmp_path / "flat.safetensors", metadata_of(model))
        report = run_json("fl_model", "eval", tmp_path / "flat.safetensors", "--data", log)
        assert (report["recall_at_20"], report["mrr_at_20"]) == pytest.approx((recall, mrr))


def test_a_long_session_has_every_target_scored(shop, tmp_path):
    model = shop / "job/model.safetensors"
    session = [str(214500000 + click % 60) for click in range(600)]
    report = run_json("fl_model", "eval", model, "--data", write(tmp_path / "log", lines_text([session])))
    expected = Reference(model).evaluate([session[:256], session[255:511], session[510:]])
    assert (report["samples"], report["sessions"]) == (599, 1)
    assert report["loss"] == pytest.approx(expected["loss"], rel=1e-4)


def test_predict_lists_the_best_items_under_their_own_ids(shop):
    model = shop / "job/model.safetensors"
    reference = Reference(model)
    session = ["214500010", "new", "214500011"]
    *_, scores = reference.scores(session)
    best = np.argsort(-scores)[:20]
    result = run("fl_model", "predict", model, *session)
    assert [line.split("\t")[0] for line in result.stdout.splitlines()] == [reference.items[i] for i in best]
    assert "'new' is not in the model's vocabulary" in result.stderr
    answer = run_json("fl_model", "predict", model, *session, "--top", 3)
    probabilities = np.exp(scores - np.logaddexp.reduce(scores))
    assert [entry["probability"] for entry in answer["items"]] == pytest.approx(probabilities[best[:3]], 1e-4)
    assert answer["unknown"] == ["new"]
    refused("fl_model", "predict", model, "new", words=["'new'", "such as 214500000"])
    assert "Items          60" in run("fl_model", "info", model).stdout


def test_the_best_round_is_the_one_with_the_best_recall(shop, tmp_path):
    """Test clicks that run backwards get a worse loss as training goes on, whatever their recall does."""
    test = write(tmp_path / "test.txt", lines_text([*TEST, *(session[::-1] for session in TEST * 3)]))
    simulate(tmp_path / "job", {"data.path": shop / "logs/train.tsv", "data.test": test, "rounds": 6})
    rounds = rounds_of(tmp_path / "job")
    best = max(rounds, key=lambda line: line["test"]["recall_at_20"])
    assert best != min(rounds, key=lambda line: line["test"]["loss"])
    assert json.loads((tmp_path / "job/summary.json").read_text())["best"]["round"] == best["round"]


def test_one_log_with_no_split_trains_as_its_shards_do(shop, tmp_path):
    model, log = simulate(tmp_path / "job", {"data.path": shop / "logs/train.tsv"})
    assert model.read_bytes() == (shop / "job/model.safetensors").read_bytes()
    assert "600 sessions; 1 session of one click skipped" in log


@pytest.mark.parametrize("negatives", [0, 16])
def test_workers_and_processes_give_the_same_bits(shop, tmp_path, negatives):
    settings = {"data.path": shop / "shards/{id}", "model.options.negatives": negatives, "rounds": 2}
    ways = {"one": ["--workers", 1], "two": ["--workers", 2], "processes": ["--processes"]}
    runs = [simulate(tmp_path / name, settings, *way) for name, way in ways.items()]
    assert len({model.read_bytes() for model, _ in runs}) == 1
    assert "2 clicks on unknown items (outside the vocabulary, such as new), 1 of them targets" in runs[0][1]
    trainers = "".join(path.read_text() for path in tmp_path.glob("processes/logs/trainer*/err.log"))
    assert "outside the vocabulary, such as new" in trainers


def test_steps_go_on_through_the_shard_and_drop_no_partial_batch(shop, tmp_path):
    """With one trainer, five rounds of four steps are one epoch of twenty, whose last batch is short."""
    settings = {
        "data.path": shop / "logs/train.tsv",
        "federation.trainers": 1,
        "model.options.dropout": 0,
        "local.batch_size": 31,
    }
    by_steps, _ = simulate(tmp_path / "steps", settings | {"local.steps": 4, "rounds": 5})
    by_epoch, _ = simulate(tmp_path / "epoch", settings | {"rounds": 1})
    short, _ = simulate(tmp_path / "short", settings | {"local.steps": 19, "rounds": 1})
    embeddings = [load_file(model)["embedding.weight"] for model in (by_steps, by_epoch, short)]
    assert np.abs(embeddings[0] - embeddings[1]).max() < 1e-4
    assert np.abs(embeddings[2] - embeddings[1]).max() > 1e-2


def test_steps_resume_at_the_same_place_after_a_kill(shop, tmp_path):
    settings = {
        "data.path": shop / "shards/{id}",
        "local.steps": 3,
        "federation.per_round": 3,
        "rounds": 1000,
    }
    command = [program("fl_sim"), "gru4rec", "--job-dir", tmp_path / "killed", *options(settings)]
    metrics = tmp_path / "killed/metrics.jsonl"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and not (metrics.exists() and metrics.read_text().count("\n") >= 6):
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -9
    settings["rounds"] = metrics.read_text().count("\n") + 6
    resumed, log = simulate(tmp_path / "killed", settings)
    assert "round 1/" not in log
    straight, straight_log = simulate(tmp_path / "straight", settings)
    assert "round 1/" in straight_log
    assert resumed.read_bytes() == straight.read_bytes()


def test_a_multiplier_scales_its_tensors_step(shop, tmp_path):
    settings = {"data.path": shop / "shards/{id}", "local.steps": 1, "rounds": 1}
    start, plain, scaled = (
        load_file(simulate(tmp_path / name, settings | more)[0])
        for name, more in [
            ("start", {"local.lr": 0}),
            ("plain", {}),
            ("scaled", {"local.lr_multipliers": "{gru.bias_ih_l0: 3, gru.*: 0}"}),
        ]
    )
    for name in start:
        factor = 3 if name == "gru.bias_ih_l0" else 0 if name.startswith("gru.") else 1
        assert np.abs(plain[name] - start[name]).max() > 0.01
        assert scaled[name] - start[name] == pytest.approx(factor * (plain[name] - start[name]), abs=1e-6)


def test_sites_share_a_catalogue_whose_content_is_the_jobs_identity(tmp_path):
    for site in range(4):
        write(tmp_path / f"mid_data/node4/{site}/clicks.txt", lines_text(TRAIN[site::4]))
    refused("fl_jobgen", "gru4rec", words=["data.vocabulary", "catalogue"], cwd=tmp_path)
    items = [str(214500000 + item) for item in range(70, 0, -1)]
    catalogue = write(tmp_path / "items.txt", "\n".join(items))
    settings = {"data.path": tmp_path / "mid_data/node4/{id}", "data.vocabulary": catalogue, "rounds": 1}
    model, log = simulate(tmp_path / "job", settings)
    assert items_of(model) == items
    assert f"{sum(session.count('214500000') for session in TRAIN)} clicks on unknown items" in log
    simulate(tmp_path / "job", settings | {"data.vocabulary": shutil.copy(catalogue, tmp_path / "copy.txt")})
    write(catalogue, "\n".join(reversed(items)))
    arguments = ["gru4rec", "--job-dir", tmp_path / "job", *options(settings)]
    refused("fl_sim", *arguments, words=["different job", "data.vocabulary"])
    write(catalogue, "hat\nshoe\n")
    refused("fl_sim", *arguments, "--fresh", words=["no item of", "node4/0", "'hat'"])


def test_a_shop_with_nothing_to_learn_from_sits_out(tmp_path):
    for site, sessions in enumerate([TRAIN[:1], TRAIN[1:3], TRAIN[3:9], [["214500001"]]]):
        write(tmp_path / f"shops/{site}.txt", lines_text(sessions))
    simulate(tmp_path / "job", {"data.path": tmp_path / "shops/{id}.txt", "rounds": 1}, "--processes")
    assert rounds_of(tmp_path / "job")[0]["samples"] == 9


def test_the_schema_alone_puts_the_vocabulary_in_role_folders(shop, tmp_path):
    write(tmp_path / "mid_data/node4/schema.yaml", (shop / "shards/schema.yaml").read_bytes())
    run("fl_jobgen", "gru4rec", cwd=tmp_path)
    role = json.loads((tmp_path / "fl_job_config/trainer3/role.json").read_text())
    assert role["model"]["labels"] == sorted({item for session in TRAIN for item in session})


def test_the_recipe_names_the_columns(shop, tmp_path):
    rows = [(item, place, session) for place, (session, item, _) in enumerate(click_rows(TRAIN))]
    settings = {"data.path": write(tmp_path / "log.csv", table_text(rows, ("a", "b", "c"), ","))}
    refused("fl_sim", "gru4rec", *options(settings), words=["ambiguous", "data.columns"], cwd=tmp_path)
    model, _ = simulate(tmp_path / "job", settings | {"data.columns": "{session: c, item: 1, time: b}"})
    assert model.read_bytes() == (shop / "job/model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("recipe", "assignment", "words"),
    [
        ("gru4rec", "data.classes=10", ["data.classes has no effect"]),
        ("gru4rec", "data.vocabulary=missing.txt", ["missing.txt"]),
        ("gru4rec", "data.columns.user=1", ["'user'"]),
        ("gru4rec", "local.lr_multipliers.fc1.*=2", ["'fc1.*'", "embedding.weight"]),
        ("gru4rec", "local.lr_multipliers.gru.*=-1", ["gru.*"]),
        ("gru4rec", "model.options.tied=maybe", ["tied", "true or false"]),
        ("lenet", "data.vocabulary=10", ["data.vocabulary has no effect"]),
        ("lenet", "seed=1", ["lenet takes images", "click sessions"]),
    ],
)
def test_a_recipe_that_does_not_suit_the_data_is_refused(shop, recipe, assignment, words):
    path = f"data.path={shop}/shards/{{id}}"
    refused("fl_jobgen", recipe, "--print", "--set", path, "--set", assignment, words=words)


@pytest.mark.slow
def test_three_million_items_reach_every_role_and_the_model_file(tmp_path):
    catalogue = write(tmp_path / "items.txt", "\n".join(map(str, range(214000000, 217000000))))
    settings = {
        "data.path": write(tmp_path / "log.txt", lines_text(TRAIN[:8])),
        "data.vocabulary": catalogue,
        "federation.trainers": 1,
        "model.options": "{embedding: 2, hidden: 2, tied: true}",
        "rounds": 1,
    }
    model, _ = simulate(tmp_path / "job", settings, "--processes")
    assert items_of(model) == catalogue.read_text().split()
    assert len(run_json("fl_model", "predict", model, "214500001")["items"]) == 20


@pytest.mark.slow
def test_the_shipped_recipe_reaches_its_accuracy_on_real_clicks(tmp_path):
    logs = real_log("rsc15-100k")
    run("fl_data", "split", logs, "--nodes", 4, "--out", "mid_data/node4", cwd=tmp_path)
    model = run_json("fl_sim", "gru4rec", cwd=tmp_path, timeout=1200)["model"]
    report = run_json("fl_model", "eval", model, "--data", logs)
    assert report["recall_at_20"] >= 0.66
    assert report["mrr_at_20"] >= 0.35
