"""privacy.dp at the trainer level. Noise cannot be seeded, so bounds on it are eight deviations wide."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from federation import assignments, read_metrics, wait_until
from ledgers import epsilons, ledger_path, read_ledger, steps_charged
from own_code import external_job, needs_plain_build, start_own, write_script
from rogue import TRAIN, Rogue
from safetensors.numpy import load_file
from support import refused, run
from watching import address_of, await_data, read_events, read_report, scrape, trainers

QUIET = {"level": "trainer", "noise": 1e-9}


def simulate(folder, digits, settings, *flags, **options):
    settings = {"data.path": str(digits), "job_dir": str(folder)} | settings
    return run("fl_sim", "mnist_softmax", *assignments(settings), *flags, **options)


def flat(weights):
    return np.concatenate([weights[name].ravel() for name in sorted(weights)]).astype(np.float64)


def model_in(job_dir):
    return flat(load_file(job_dir / "model.safetensors"))


@pytest.fixture
def start(tmp_path, digits):
    simulate(tmp_path / "start", digits, {"rounds": 1, "local.epochs": 0})
    return model_in(tmp_path / "start")


@pytest.mark.parametrize("servers", [1, 2])
def test_every_round_adds_its_noise_once_even_with_nobody_in_it(tmp_path, digits, start, servers):
    settings = {"rounds": 25, "local.epochs": 0, "federation.trainers": 40, "federation.per_round": 2}
    settings |= {"federation.servers": servers, "privacy.dp": {"level": "trainer", "noise": 1.5, "clip": 0.4}}
    changes = []
    for name in ("one", "other"):
        simulate(tmp_path / name, digits, settings)
        changes.append((model_in(tmp_path / name) - start) / (5 * 1.5 * 0.4 / 2))
        assert read_ledger(tmp_path / name, "scheduler") == [(0.05, 1.5, 25)]
    assert np.all(changes[0] != 0) and np.std(changes) == pytest.approx(1, abs=0.046)
    assert abs(np.mean(changes[0] * changes[1])) < 0.091  # the same seed, and other noise
    assert abs(np.mean(changes[0][:3754] * changes[0][4096:])) < 0.131  # and other noise on each server


@needs_plain_build
def test_python_updates_are_clipped_weighed_alike_and_divided_by_per_round(make_job):
    start = {"w": np.zeros(4, np.float32), "n.running_mean": np.zeros(1, np.float32)}
    start["n.num_batches_tracked"] = np.array(7)
    settings = {"rounds": 1, "privacy.dp": QUIET | {"clip": 2}, "federation.join_timeout": 60}
    job = external_job(make_job, start, settings | {"federation.revoked": [3]}, trainers=4)
    script = """
        model = load_file("start.safetensors")
        for round in flurry.rounds(model, samples=10 ** ID, evaluate=lambda *_: sys.exit("evaluated")):
            model["w"][ID] += [30, 0.5, np.nan][ID]
            model["n.running_mean"] += [40, 0, 1][ID]
            model["n.num_batches_tracked"] += 100
            round.report(loss=0.123)
    """
    start_own(job.start("scheduler", "server0"), write_script(job.folder, script), 0, 1, 2).wait()
    weights = job.weights()
    np.testing.assert_allclose(weights["w"], np.array([1.2, 0.5, 0, 0]) / 4, atol=1e-6)
    np.testing.assert_allclose(weights["n.running_mean"], 1.6 / 4, atol=1e-6)
    assert weights["n.num_batches_tracked"] == 7
    assert job.metrics()[0]["train"] == {} and "test" not in job.metrics()[0]
    assert "not finite" in job.log("trainer2") and "not finite" not in job.log("scheduler")


def test_selection_is_poisson_and_owes_nothing_to_the_seed(tmp_path, digits):
    settings = {"rounds": 300, "local.epochs": 0, "federation.trainers": 20, "federation.per_round": 2}
    cohorts = np.zeros((2, 300, 20))
    for index in range(2):
        simulate(tmp_path / str(index), digits, settings | {"privacy.dp": QUIET})
        journal = tmp_path / f"{index}/state/scheduler/journal.sqlite"
        assert journal.stat().st_mode & 0o077 == 0
        with closing(sqlite3.connect(journal)) as database:
            for number, trainer in database.execute("SELECT round, trainer FROM participants"):
                cohorts[index, number - 1, trainer] = 1
    sizes = cohorts.sum(2)
    assert cohorts.mean() == pytest.approx(0.1, abs=0.022) and sizes.min() == 0 and sizes.max() >= 4
    assert (cohorts[0] * cohorts[1]).mean() < 0.03


def test_nothing_that_is_published_tells_of_a_cohort(make_job):
    settings = {"privacy.dp": {"level": "trainer", "epsilon": 8, "test_metrics": True}}
    job = make_job(settings, shards=(40, 40, 40)).start_all_but("trainer2")
    with Rogue(job, 2) as rogue:
        rogue.report(warning="a secret word")
        rogue.upload(np.full(rogue.size, np.nan))
        rogue.listen(lambda message: message.round == 2 and message.trainer_order.task == TRAIN)
        data = await_data(address_of(job), lambda data: data["history"]["rounds"] == 1)
        figures = scrape(address_of(job)) | scrape(address_of(job, "server0"))
        rogue.upload(np.full(rogue.size, 100))  # far past the clip
        rogue.listen(lambda message: message.round == 3)
        rogue.report(leaving=True)
    job.wait()
    assert np.abs(flat(job.weights())).max() < 10
    assert (
        data["now"]["phase"] == "training"
        and data["now"]["cohort"] == 0
        and data["now"]["states"]["idle"] == 3
    )
    assert figures["flurry_epsilon"] == pytest.approx(job.metrics()[0]["epsilon"])
    names = {name if isinstance(name, str) else name[0] for name in figures}
    assert not [
        name
        for name in names
        if re.search("flurry.*(bytes|updates|drops|transfers|work|speed|samples)", name)
    ]
    for shown in (data, read_report(job.dir)):
        assert {one["name"] for one in shown["history"]["series"]} == {
            "seconds",
            "epsilon",
            "loss",
            "accuracy",
        }
        assert shown["history"]["drops"] == []
        for trainer in trainers(shown):
            told = {name for name, value in trainer.items() if value not in (None, "", 0)}
            assert told <= {"id", "state", "since", "samples", "epsilon"}
    assert set(read_events(job.dir)) == {"round/seconds", "round/epsilon", "test/loss", "test/accuracy"}
    for line in job.metrics():
        assert (
            set(line) == {"round", "seconds", "train", "test", "test_samples", "epsilon"}
            and not line["train"]
        )
    assert not re.search(
        "refused|dropped|of . trainers|secret word", job.log("scheduler") + job.log("server0")
    )
    assert 7.9 < job.summary()["epsilon"] == job.metrics()[-1]["epsilon"] <= 8


@pytest.mark.parametrize("victim", ["scheduler", "server0"])
def test_a_round_that_is_run_again_is_charged_again(make_job, victim):
    """Trainer 1 sees the model of round 1, and holds up its evaluation, so that round is never committed."""
    settings = {"privacy.dp": {"level": "trainer", "epsilon": 4, "test_metrics": True}}
    job = make_job(settings | {"federation.min_per_round": 1, "federation.join_timeout": 60}, shards=(40, 40))
    job.start_all_but("trainer1")
    with Rogue(job, 1) as rogue:
        rogue.report(test_samples=1)
        rogue.upload(np.zeros(rogue.size))
        rogue.listen(lambda message: message.trainer_order.model_round == 1)
        assert steps_charged(job.dir, "scheduler") == 1
        job.kill(victim)
    job.start(victim, "trainer1").wait()
    assert [line["round"] for line in job.metrics()] == [1, 2] and steps_charged(job.dir, "scheduler") == 3
    assert 3.99 < job.metrics()[-1]["epsilon"] <= 4 and job.summary()["status"] == "finished"
    assert "the job ends after round 2 of 3" in job.log("scheduler")
    assert (job.dir / "state/trainer0/model.safetensors").read_bytes() == job.model()
    assert "warning" not in job.log("trainer0")


def test_no_round_is_released_unless_its_charge_is_written(make_job):
    job = make_job({"privacy.dp": QUIET}, shards=(40,))
    (job.dir / "state/scheduler/.privacy.ledger.partial/in the way").mkdir(parents=True)
    job.start().wait("scheduler", status=1)
    assert "privacy.ledger" in job.log("scheduler") and job.metrics() == []
    assert scrape(address_of(job, "server0"))["flurry_server_checkpoint_round"] == 0


def test_no_budget_goes_on_rounds_that_nobody_could_join(make_job):
    settings = {"rounds": 10**6, "privacy.dp": QUIET, "federation.per_round": 1, "federation.peer_timeout": 2}
    job = make_job(settings, shards=(40, 40))
    job.start().await_round(2)
    job.kill(*job.trainers)
    job.await_log("scheduler", "waiting for trainers 0, 1")
    charged = steps_charged(job.dir, "scheduler")
    wait_until(lambda: len(job.metrics()) == charged, "the last round to be committed")
    job.start(*job.trainers).await_round(charged + 1)


def test_neither_more_rounds_nor_a_fresh_start_refunds_any(tmp_path, digits):
    folder = tmp_path / "job"
    settings = {"rounds": 2, "privacy.dp": {"level": "trainer", "noise": 2, "max_epsilon": 5}}
    simulate(folder, digits, settings)
    first = epsilons(read_metrics(folder))
    assert "ledgers stay" in simulate(folder, digits, settings | {"rounds": 1, "seed": 2}, "--fresh").stderr
    assert epsilons(read_metrics(folder))[0] > first[-1] and (tmp_path / "job.old-1/metrics.jsonl").exists()
    assert "budget is spent" in simulate(folder, digits, settings | {"rounds": 9, "seed": 2}).stderr
    assert len(read_metrics(folder)) == 2 and steps_charged(folder, "scheduler") == 4
    assert "does not cover one round" in simulate(folder, digits, settings, "--fresh", status=1).stderr
    assert first[-1] < json.loads((folder / "summary.json").read_text())["epsilon"] <= 5


def test_a_trainer_keeps_to_its_own_folder_when_the_hub_plans_more_rounds(make_job):
    job = make_job({"rounds": 2, "privacy.dp": {"level": "trainer", "epsilon": 4}}, shards=(40,))
    shutil.move(job.config / "trainer0", job.folder / "site")
    job.generate({"rounds": 50})
    job.start("scheduler", "server0").start("trainer0", flags=["--config", "site"]).wait()
    assert steps_charged(job.dir, "trainer0") == 2 and len(job.metrics()) == 3
    assert "we do not train" in job.log("trainer0")


def test_a_trainer_counts_the_rounds_that_a_hub_runs_again_from_a_backup(make_job):
    dp = {"level": "trainer", "noise": 2, "max_epsilon": 5.5}  # which covers five rounds
    job = make_job({"rounds": 1, "privacy.dp": dp}, shards=(40,)).start().wait()
    shutil.copytree(job.dir, job.folder / "backup")
    job.generate({"rounds": 4})
    job.start().wait()
    for role in ("scheduler", "server0"):
        shutil.rmtree(job.dir / "state" / role)
        shutil.copytree(job.folder / "backup/state" / role, job.dir / "state" / role)
    job.start().wait()
    assert steps_charged(job.dir, "scheduler") == 4 and steps_charged(job.dir, "trainer0") == 5
    assert "round 4: we do not train" in job.log("trainer0")


def test_a_scheduler_without_its_ledger_refuses_to_go_on(make_job):
    job = make_job({"privacy.dp": QUIET}, shards=(40,)).start().wait()
    job.generate({"rounds": 5})
    ledger_path(job.dir, "scheduler").unlink()
    assert "is missing" in run("fl_scheduler", status=1, cwd=job.folder).stderr
    [mark] = (job.config / "scheduler").glob("*.spent")
    mark.unlink()
    assert "contributed to 3 rounds" in run("fl_scheduler", status=1, cwd=job.folder).stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"privacy.dp": {"epsilon": 3}}, ["privacy.dp.level is missing"]),
        ({"privacy.dp": {"level": "trainer"}}, ["needs epsilon"]),
        ({"privacy.dp": {"level": "user", "noise": 1}}, ["one of sample, trainer"]),
        ({"privacy.dp": QUIET | {"epsilon": 3}}, ["not both"]),
        ({"privacy.dp": QUIET | {"noise": 0}}, ["privacy.dp.noise must be"]),
        ({"privacy.dp": QUIET | {"delta": 1}}, ["privacy.dp.delta must be"]),
        ({"privacy.dp": QUIET | {"noise": 1e6, "clip": 1e6}}, ["lower privacy.dp.clip"]),
        ({"privacy.dp": {"level": "trainer", "epsilon": 0.01, "delta": 1e-30}}, ["no noise gives"]),
        ({"privacy.dp": {"level": "trainer", "epsilon": 3, "max_epsilon": 4}}, ["max_epsilon has no effect"]),
        ({"privacy.dp": QUIET, "evaluate.trainers": "cohort"}, ["evaluate.trainers", "who was in it"]),
        ({"privacy.dp": QUIET, "federation.max_weight": 5}, ["weighs the same"]),
        ({"privacy.dp": QUIET, "strategy.name": "median"}, ["strategy.name"]),
    ],
)
def test_settings_that_make_no_guarantee_are_refused(settings, words):
    refused("fl_jobgen", "mnist_softmax", "--print", *assignments(settings), words=words)
