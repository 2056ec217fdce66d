"""privacy.dp at the sample level: DP-SGD in a job, and each trainer's ledger."""

import json
import re
import shutil

import numpy as np
import pytest
from clicks import lines_text, make_sessions, write
from federation import assignments, carries, read_metrics, wait_until
from ledgers import epsilons, ledger_path, read_ledger, steps_charged
from own_code import needs_plain_build, run_python, write_script
from rogue import Rogue
from safetensors.numpy import load_file, save_file
from support import ROOT, refused, run, run_json
from watching import address_of, read_events, read_report, scrape, trainers

BUDGET = {"privacy.dp": {"level": "sample", "epsilon": 3}, "local.batch_size": 20}
NOISE = {"privacy.dp": {"level": "sample", "noise": 1.1}, "local.batch_size": 20}
NOT_ON_GPU = "privacy.dp.level sample does not run on a GPU"


def simulate(folder, data, settings, *flags, recipe="mnist_softmax", **options):
    settings = {"data.path": str(data), "job_dir": str(folder)} | settings
    return run("fl_sim", recipe, *assignments(settings), *flags, **options)


def test_each_trainer_spends_its_own_budget_and_sends_no_figures(make_job):
    job = make_job(BUDGET).start().wait()
    for role, samples in zip(job.trainers, (120, 200, 80), strict=True):
        [(rate, _, steps)] = read_ledger(job.dir, role)
        assert (rate, steps) == (20 / samples, 3 * samples / 20)
    for line in job.metrics():
        assert line["train"] == {} and "test" not in line
        assert line["epsilon"] == max(line["epsilon_by_trainer"].values())
    spent = [job.metrics()[-1]["epsilon_by_trainer"][trainer] for trainer in "012"]
    assert all(2.99 < one <= 3 for one in spent) and np.all(np.diff(epsilons(job.metrics())) > 0)
    rows = trainers(read_report(job.dir))
    assert [row["epsilon"] for row in rows] == pytest.approx(spent, abs=1e-4)
    assert {(row["loss"], row["score"]) for row in rows} == {(None, None)}
    assert "round/epsilon" in read_events(job.dir)
    assert not any(re.search("loss|accuracy", job.log(role)) for role in job.roles)
    assert epsilons(read_metrics(job.simulate())) == epsilons(job.metrics())
    assert (job.folder / "undisturbed/model.safetensors").read_bytes() != job.model()


def test_the_job_declares_what_leaves_without_noise(make_job):
    job = make_job(BUDGET, shards=(40,))
    said = job.generate().stderr
    assert "shard sizes are public" in said and "no test metrics leave" in said
    assert (
        "test metrics leave the sites without noise" in job.generate({"privacy.dp.test_metrics": True}).stderr
    )


def test_it_learns_and_scores_when_that_is_allowed(tmp_path, digits):
    settings = NOISE | {
        "privacy.dp.test_metrics": True,
        "federation.trainers": 1,
        "rounds": 5,
        "local.lr": 0.5,
    }
    simulate(tmp_path / "job", digits, settings)
    last = read_metrics(tmp_path / "job")[-1]
    assert last["test"]["accuracy"] > 0.4 and last["train"] == {}
    assert 2.8 < last["epsilon"] < 3.4  # dp-accounting: 2.8 by its tight accountant, and 3.3 by Rényi's


def described(tmp_path, layers):
    return write(
        tmp_path / "described.yaml", json.dumps({"model": {"layers": layers}, "data": {"path": "x"}})
    )


@pytest.mark.parametrize(
    "layers",
    [
        [{"conv": {"outputs": 8, "kernel": 5, "stride": 3}}, {"group_norm": 2}, "relu", "linear"],
        [{"lstm": 16}, "flatten", {"dropout": 0.1}, "linear"],
    ],
    ids=["group norm", "lstm"],
)
def test_described_networks_learn(tmp_path, digits, layers):
    settings = {"privacy.dp": {"level": "sample", "noise": 0.1, "test_metrics": True}, "local.lr": 0.02}
    settings |= {
        "federation.trainers": 1,
        "rounds": 2,
        "local.epochs": 4,
        "local.batch_size": 20,
        "local.optimizer": "adam",
    }
    simulate(tmp_path / "job", digits, settings, recipe=described(tmp_path, layers))
    assert read_metrics(tmp_path / "job")[-1]["test"]["accuracy"] > 0.3  # of ten classes; 0.6 to 1 is usual


def test_a_table_needs_scaling_that_is_public(tmp_path):
    draw = np.random.default_rng(1)
    rows = [
        f"{x:.3f},town{town},{int(x + town % 2 > 0.5)}"
        for x, town in zip(draw.normal(size=600), draw.integers(6, size=600), strict=True)
    ]
    table = write(tmp_path / "rows.csv", "\n".join(["x,town,y", *rows]))
    recipe = described(
        tmp_path, [{"embedding": 4}, {"type": "concat", "inputs": ["input", "embedding1"]}, "linear"]
    )
    settings = NOISE | {
        "privacy.dp.test_metrics": True,
        "federation.trainers": 2,
        "rounds": 8,
        "local.lr": 0.5,
    }
    settings |= {"data.label": "y", "data.test": 0.2, "data.columns": {"town": {"hash": 50}}}
    assert "pooled scaling" in simulate(tmp_path / "job", table, settings, recipe=recipe, status=2).stderr
    simulate(tmp_path / "job", table, settings | {"data.scaling": "none"}, recipe=recipe)
    assert read_metrics(tmp_path / "job")[-1]["test"]["accuracy"] > 0.7


def test_a_gpu_is_refused_before_anything_is_spent_and_auto_takes_the_cpu(make_job):
    job = make_job(NOISE | {"local.device": "cuda", "rounds": 1}, shards=(40,))
    refused("fl_trainer", 0, words=["device cuda ", NOT_ON_GPU, "cpu or auto"], cwd=job.folder)
    refused("fl_trainer", 0, "--device", "cuda:1", words=["device cuda:1 ", NOT_ON_GPU], cwd=job.folder)
    assert not ledger_path(job.dir, "trainer0").exists()
    job.start("scheduler", "server0").start("trainer0", flags=["--device", "auto"]).wait()
    assert f"using the CPU: {NOT_ON_GPU}" in job.log("trainer0") and len(job.metrics()) == 1


@pytest.mark.parametrize("flags", [[], ["--processes"]])
def test_a_simulation_refuses_a_gpu_too(tmp_path, digits, flags):
    assert (
        NOT_ON_GPU in simulate(tmp_path / "job", digits, NOISE, "--device", "cuda", *flags, status=2).stderr
    )
    simulate(tmp_path / "job", digits, NOISE | {"rounds": 1}, *flags)
    assert steps_charged(tmp_path / "job", "trainer0") == 5


def test_steps_on_empty_batches_have_their_noise(tmp_path, digits):
    """The digits' corners are always black, so those weights get no gradient."""
    settings = {"federation.trainers": 1, "rounds": 1, "local.batch_size": 1, "local.lr": 0.1}
    simulate(tmp_path / "start", digits, settings | {"local.steps": 0})
    dp = {"level": "sample", "noise": 2, "clip": 0.25}
    simulate(tmp_path / "job", digits, settings | {"local.steps": 400, "privacy.dp": dp})
    before, after = (load_file(tmp_path / name / "model.safetensors") for name in ("start", "job"))
    change = (after["fc1.weight"] - before["fc1.weight"]).reshape(10, 28, 28)
    blank = np.concatenate([change[:, :, :7], change[:, :, 21:]])
    assert blank.std() == pytest.approx(
        0.1 * 2 * 0.25 * 20, rel=0.091
    )  # without them it would be a fifth less


def test_a_long_session_is_one_sample(tmp_path):
    log = write(tmp_path / "log/train.txt", lines_text([*make_sessions(39), ["1", "2"] * 350]))
    settings = NOISE | {"federation.trainers": 1, "rounds": 1, "local.batch_size": 40, "data.layout": "lines"}
    said = simulate(tmp_path / "job", log, settings, recipe="gru4rec").stderr
    assert read_metrics(tmp_path / "job")[0]["samples"] == 40 and "vocabulary is public" in said
    assert read_ledger(tmp_path / "job", "trainer0") == [(1, 1.1, 1)]


@pytest.mark.parametrize("victims", [["scheduler"], ["server0", "trainer0"]])
def test_a_turn_that_a_crash_undoes_stays_charged(make_job, victims):
    job = make_job(BUDGET, shards=(40, 40)).start_all_but("trainer1")
    with Rogue(job, 1, samples=40) as rogue:  # holds round 1 open
        rogue.listen(lambda message: message.trainer_order.task)
        address = address_of(job)
        wait_until(lambda: scrape(address).get(("flurry_trainer_epsilon", "0")), "trainer 0 to report")
        assert steps_charged(job.dir, "trainer0") == 2
        job.kill(*victims)
    job.start(*victims, "trainer1").wait()
    assert [line["round"] for line in job.metrics()] == [1, 2] and steps_charged(job.dir, "trainer0") == 6
    assert "we do not train" in job.log("trainer0") and "ends after round 2 of 3" in job.log("scheduler")
    assert 2.99 < job.metrics()[-1]["epsilon_by_trainer"]["0"] <= 3
    assert (job.dir / "state/trainer0/model.safetensors").read_bytes() == job.model()


def test_nothing_leaves_a_trainer_that_cannot_write_its_ledger(make_job):
    job = make_job(BUDGET | {"federation.min_per_round": 1}, shards=(40, 40))
    (job.dir / "state/trainer0/.privacy.ledger.partial/in the way").mkdir(parents=True)
    job.start().wait("trainer0", status=1).wait()
    assert "privacy.ledger" in job.log("trainer0")
    assert [line["trainers"] for line in job.metrics()] == [[1]] * 3
    assert all(carries(line["bytes_up"], 7850 * 4, 2) for line in job.metrics())


def test_a_spent_trainer_sits_out_and_the_rest_go_on(make_job):
    job = make_job(BUDGET | {"rounds": 2})
    shutil.move(job.config / "trainer0", job.folder / "site")
    job.generate({"rounds": 4})
    job.start_all_but("trainer0").start("trainer0", flags=["--config", "site"]).wait()
    assert [line["trainers"] for line in job.metrics()] == [[0, 1, 2]] * 2 + [[1, 2]] * 2
    assert job.metrics()[-1]["dropped"] == [{"id": 0, "reason": "its privacy budget is spent"}]
    assert max(epsilons(job.metrics())) <= 3


def test_a_regenerated_job_refunds_nothing(make_job):
    job = make_job(BUDGET, shards=(40,)).start().wait()
    model = job.model()
    job.generate({"rounds": 4}, "--new-keys")
    job.start().wait()
    assert len(job.metrics()) == 3 and job.model() == model and "budget is spent" in job.log("scheduler")


def test_another_job_with_a_new_ledger_is_warned_of(make_job):
    job = make_job(BUDGET, shards=(40,)).start().wait()
    assert "warning" not in job.log("trainer0")
    job.generate({"job_dir": "other", "privacy.dp.delta": 0.1})
    job.start().wait()
    assert "the two add up" in job.log("trainer0") and "delta is not below" in job.log("trainer0")


def test_more_rounds_and_a_fresh_start_add_to_what_was_spent(tmp_path, digits):
    folder = tmp_path / "job"
    simulate(tmp_path / "whole", digits, NOISE | {"rounds": 4})
    whole = epsilons(read_metrics(tmp_path / "whole"))
    simulate(folder, digits, NOISE | {"rounds": 1})
    simulate(folder, digits, NOISE | {"rounds": 2})
    assert epsilons(read_metrics(folder)) == whole[:2]
    simulate(folder, digits, NOISE | {"rounds": 2, "local.lr": 0.01}, "--fresh")
    assert epsilons(read_metrics(folder)) == whole[2:]


def test_trainers_that_are_seldom_drawn_get_less_noise_and_keep_the_budget(tmp_path, digits):
    settings = BUDGET | {"rounds": 20, "federation.trainers": 10, "local.steps": 1}
    simulate(tmp_path / "all", digits, settings)
    simulate(tmp_path / "few", digits, settings | {"federation.per_round": 2})
    lines = read_metrics(tmp_path / "few")
    assert len(lines) == 20 and epsilons(lines) == sorted(epsilons(lines)) and lines[-1]["epsilon"] <= 3
    role = f"trainer{lines[0]['trainers'][0]}"
    assert read_ledger(tmp_path / "few", role)[0][1] < 0.8 * read_ledger(tmp_path / "all", role)[0][1]


@pytest.mark.parametrize("loss", ["ledger", "everything", "damage", "mark too", "older copy"])
def test_a_trainer_that_has_contributed_needs_its_ledger(make_job, loss):
    job = make_job(NOISE | {"rounds": 1}, shards=(40,)).start().wait()
    ledger = ledger_path(job.dir, "trainer0")
    older = ledger.read_bytes()
    job.generate({"rounds": 2})
    job.start().wait().generate({"rounds": 3})
    ledger.unlink()
    if loss == "everything":
        shutil.rmtree(job.dir)
    elif loss == "mark too":
        next((job.config / "trainer0").glob("*.spent")).unlink()
    elif loss != "ledger":
        ledger.write_bytes(older if loss == "older copy" else older[:-1] + b"\1")
    job.start().wait("trainer0", status=1)
    assert "ledger" in job.log("trainer0") and "refuse to go on" in job.log("trainer0")
    assert len(job.metrics()) == (0 if loss == "everything" else 2)


def test_a_hub_cannot_turn_privacy_off(make_job):
    job = make_job(NOISE, shards=(40,))
    shutil.move(job.config / "trainer0", job.folder / "site")
    job.generate({"privacy.dp.noise": 0.01})
    job.start("scheduler", "server0").start("trainer0", flags=["--config", "site"]).wait("trainer0", status=2)
    assert "different jobs" in job.log("trainer0") and job.metrics() == []


def test_the_stored_ledger_still_counts(tmp_path, digits):
    """It holds 40 steps at a rate of 0.05 and a noise of 1.1."""
    settings = NOISE | {"federation.trainers": 1, "rounds": 1}
    stored = ledger_path(tmp_path / "job", "trainer0")
    stored.parent.mkdir(parents=True)
    shutil.copy(ROOT / "tests/formats/1/privacy.ledger", stored)
    simulate(tmp_path / "job", digits, settings)
    assert read_ledger(tmp_path / "job", "trainer0") == [(0.05, 1.1, 60)]


@needs_plain_build
def test_own_code_cannot_join(make_job):
    job = make_job(NOISE, shards=(40,))
    script = """
        model = {"fc1.weight": np.zeros((10, 784), np.float32), "fc1.bias": np.zeros(10, np.float32)}
        for round in flurry.rounds(model, 0, samples=40):
            pass
    """
    said = run_python(write_script(job.folder, script)[1], cwd=job.folder, status=1).stderr
    assert "only fl_trainer can keep to" in said


@pytest.mark.parametrize(
    ("recipe", "settings", "words"),
    [
        ("gru4rec", {"data.vocabulary": 500, "model.options.negatives": 20}, ["sampled softmax"]),
        (
            "lenet",
            {"model": {"layers": [{"linear": 5}, "batch_norm", "linear"]}},
            ["batch norm", "group norm"],
        ),
        ("faster_rcnn_tiny", {"data.classes": ["cat"]}, ["detector"]),
        ("lenet", {"model": {"name": "external", "weights": "w.safetensors"}}, ["external", "level trainer"]),
    ],
)
def test_what_would_void_the_guarantee_is_refused(tmp_path, recipe, settings, words):
    save_file({"w": np.zeros(3, np.float32)}, tmp_path / "w.safetensors")
    refused(
        "fl_jobgen", recipe, *assignments(NOISE | settings), words=["privacy.dp.level", *words], cwd=tmp_path
    )


def test_noise_from_the_command_line_replaces_the_files_epsilon(tmp_path):
    recipe = write(
        tmp_path / "job.yaml", "model: lenet\ndata: {path: x}\nprivacy: {dp: {level: sample, epsilon: 3}}"
    )
    dp = run_json("fl_jobgen", recipe, "--print", "--set", "privacy.dp.noise=2")["privacy"]["dp"]
    assert (dp["epsilon"], dp["noise"], dp["delta"], dp["clip"]) == (None, 2, 1e-5, 1)


def test_the_shipped_recipe_spends_its_budget_and_no_more(tmp_path, digits):
    simulate(tmp_path / "job", digits, {"rounds": 2}, recipe="mnist_private")
    spent = read_metrics(tmp_path / "job")[-1]["epsilon_by_trainer"]
    assert len(spent) == 4 and all(2.99 < one <= 3 for one in spent.values())


@pytest.mark.slow
@pytest.mark.parametrize(("count", "goal"), [(1, 0.965), (4, 0.94)])
def test_the_shipped_recipe_reaches_its_accuracy_on_mnist(tmp_path, mnist, count, goal):
    simulate(tmp_path / "job", mnist, {"federation.trainers": count}, recipe="mnist_private", timeout=1800)
    assert read_metrics(tmp_path / "job")[-1]["epsilon"] <= 3
    assert (
        run_json("fl_model", "eval", tmp_path / "job/model.safetensors", "--data", mnist)["accuracy"] >= goal
    )
