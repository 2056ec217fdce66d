"""Stopping at a target or for lack of progress, the best model, and held-out validation data."""

import json

import pytest
from annotated import CAT, write_voc
from clicks import lines_text, make_sessions, write
from federation import assignments, read_metrics
from safetensors.numpy import load_file
from support import make_digits, refused, run, run_json, write_split


@pytest.fixture
def overfitting(make_job):
    """Makes jobs in which every third label is wrong, so that the loss on other samples soon rises again."""

    def make(settings):
        job = make_job(
            {"rounds": 25, "local.lr": 0.1, "local.batch_size": 8, "data.validation": 0.25} | settings
        )
        for trainer, samples in enumerate((120, 200, 80)):
            images, labels = make_digits(samples, trainer)
            labels[::3] = make_digits(samples, trainer + 10)[1][::3]
            write_split(job.folder / f"data/{trainer}", "train", images, labels)
        return job

    return make


def figures(lines, split, name):
    return [line[split][name] for line in lines]


def same_weights(first, second):
    ours, theirs = load_file(first), load_file(second)
    return ours.keys() == theirs.keys() and all((ours[name] == theirs[name]).all() for name in ours)


def test_a_job_stops_at_its_target_and_stays_finished(make_job):
    job = make_job({"rounds": 30, "local.lr": 0.01})
    losses = figures(read_metrics(job.simulate()), "test", "loss")
    job.generate({"stop": {"metric": "loss", "target": losses[6]}})
    job.start().wait()
    assert figures(job.metrics(), "test", "loss") == losses[:7]
    assert "test loss has reached stop.target" in job.log("scheduler")
    assert (job.summary()["status"], job.summary()["stopped_by"]) == ("finished", "target")
    model = job.model()
    assert (job.dir / "best.safetensors").read_bytes() == model
    assert (job.dir / "state/trainer1/model.safetensors").read_bytes() == model
    job.generate({"rounds": 50})
    job.start().wait()
    assert (len(job.metrics()), job.model()) == (7, model)
    assert "already finished, at round 7; test loss has reached" in job.log("scheduler")


@pytest.mark.parametrize(
    ("metric", "min_delta"), [("loss", 0), ("validation.loss", 0.05), ("train.loss", 0.2)]
)
def test_patience_counts_from_the_last_real_gain(overfitting, metric, min_delta):
    job = overfitting({})
    split = "train" if metric.startswith("train") else "validation"
    losses = figures(read_metrics(job.simulate()), split, "loss")
    gain = end = 0
    while end - gain < 3:
        end += 1
        gain = end if losses[end] < losses[gain] - min_delta else gain
    stopped = job.simulate("stopped", {"stop": {"metric": metric, "patience": 3, "min_delta": min_delta}})
    assert figures(read_metrics(stopped), split, "loss") == losses[: end + 1]
    summary = json.loads((stopped / "summary.json").read_text())
    best = losses.index(min(losses[: end + 1])) + 1
    assert (summary["stopped_by"], summary["best"]["round"]) == ("patience", best)
    short = job.simulate("short", {"rounds": best})
    assert same_weights(stopped / "best.safetensors", short / "model.safetensors")
    assert len(list((stopped / "state/scheduler").glob("best-*"))) <= 2


@pytest.mark.parametrize("victims", [["scheduler"], ["server1"], None])
def test_the_best_model_and_the_verdict_outlast_a_crash(overfitting, victims):
    stop = {"metric": "loss", "patience": 40}
    job = overfitting({"rounds": 400, "federation.servers": 2, "stop": stop}).start()
    for number in (2, 12):
        job.await_round(number)
        job.kill(*(victims or job.roles))
        job.start(*(victims or job.roles))
    job.wait()
    calm = job.simulate(settings={"federation.servers": 1, "network.servers": None})
    assert job.summary()["stopped_by"] == "patience"
    assert job.summary()["best"]["round"] == len(job.metrics()) - 40
    for key in ("validation", "test"):
        assert [line[key] for line in job.metrics()] == [line[key] for line in read_metrics(calm)]
    for name in ("best.safetensors", "model.safetensors"):
        assert (job.dir / name).read_bytes() == (calm / name).read_bytes()


def test_every_scored_job_keeps_its_best_model(make_job):
    job = make_job({"rounds": 12, "local.lr": 3.0, "evaluate.every": 2}, shards=[300])
    job_dir = job.simulate()
    scores = {line["round"]: line["test"] for line in read_metrics(job_dir) if "test" in line}
    best = max(scores, key=lambda number: scores[number]["accuracy"])
    found = run_json("fl_model", "eval", job_dir / "best.safetensors", "--data", job.folder / "data/0")
    assert found["loss"] == pytest.approx(scores[best]["loss"], rel=1e-5, abs=1e-9)
    assert not (job.simulate("blind", {"evaluate.every": 0}) / "best.safetensors").exists()


def test_validation_samples_are_never_trained_on(make_job):
    # With a rate of 0 the model stands still, so the two losses add up to that of the whole shard.
    job = make_job({"rounds": 1, "local.lr": 0}, shards=[120, 200, 1])
    (whole,) = read_metrics(job.simulate())
    (line,) = read_metrics(job.simulate("divided", {"data.validation": 0.6}))
    assert (line["samples"], line["validation_samples"], line["test"]) == (129, 192, whole["test"])
    total = 129 * line["train"]["loss"] + 192 * line["validation"]["loss"]
    assert total == pytest.approx(321 * whole["train"]["loss"], rel=1e-6)
    assert line["validation"]["loss"] != pytest.approx(whole["train"]["loss"], rel=1e-5)


def test_a_partition_holds_out_the_same_samples_in_processes(make_job):
    job = make_job({"data.path": "data/1", "data.partition": "dirichlet", "data.validation": 0.2})
    job.start().wait().assert_undisturbed()


def write_pictures(folder):
    write_voc(folder, {f"p{i}": [CAT] for i in range(20)})
    small = {"data.test": 0.1, "local.steps": 1, "model.options": {"short_side": 64, "long_side": 64}}
    return "faster_rcnn_tiny", small, "map_50"


def write_clicks(folder):
    write(folder / "log.txt", lines_text(make_sessions(200)))
    return "gru4rec", {"data.test": 0.1}, "recall_at_20"


def write_rows(folder):
    write(folder / "rows.csv", "x,sick\n" + "".join(f"{x},{int(x % 50 > 20)}\n" for x in range(200)))
    data = {"path": "data/rows.csv", "label": "sick", "columns": ["x"], "test": 0.1}
    write(folder / "table.yaml", json.dumps({"model": {"layers": ["linear"]}, "data": data}))
    return "data/table.yaml", {"data.path": "data/rows.csv"}, "auc"


@pytest.mark.parametrize("prepare", [write_pictures, write_clicks, write_rows])
def test_every_workload_is_validated_by_its_own_figures(tmp_path, prepare):
    recipe, settings, metric = prepare(tmp_path / "data")
    common = {"data.path": "data", "federation.trainers": 2, "rounds": 3, "evaluate.every": 1}
    common |= {"data.validation": 0.3, "stop.metric": metric}
    run("fl_sim", recipe, *assignments(common | settings), "--job-dir", "job", cwd=tmp_path)
    lines = read_metrics(tmp_path / "job")
    assert all(line["validation"].keys() == line["test"].keys() for line in lines)
    assert lines[-1]["validation_samples"] > lines[-1]["test_samples"]
    scores = figures(lines, "validation", metric)
    summary = json.loads((tmp_path / "job/summary.json").read_text())
    assert summary["best"]["round"] == scores.index(max(scores)) + 1
    run("fl_model", "info", tmp_path / "job/best.safetensors")


def test_a_figure_that_nobody_reports_is_warned_of(make_job):
    job = make_job({"stop": {"metric": "auc", "target": 0.9}}).start().wait()
    assert "has no test auc, so `stop` has nothing to go by; its test figures are: loss, accuracy" in job.log(
        "scheduler"
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["stop.target=0.9"], ["stop.target", "without stop.metric"]),
        (["stop={metric: acuracy}"], ["'acuracy'", "accuracy"]),
        (["stop={metric: accuracy, target: 98}"], ["fraction"]),
        (["stop.metric=validation.loss"], ["needs data.validation"]),
        (["stop.patience=2", "evaluate.every=0"], ["stop.patience", "evaluate.every"]),
        (["data.validation=0.1", "evaluate.every=0"], ["never be scored"]),
    ],
)
def test_a_rule_that_could_never_stop_the_job_is_refused(tmp_path, settings, words):
    flags = [word for setting in settings for word in ("--set", setting)]
    refused("fl_jobgen", "mnist_softmax", *flags, words=words, cwd=tmp_path)
