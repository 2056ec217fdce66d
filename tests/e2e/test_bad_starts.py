"""A role that is started wrongly exits 2 with one message, and damages nothing."""

import socket

import numpy as np
import pytest
from federation import assignments
from support import read_split, refused, run, snapshot, write_idx


def truncate(folder):
    path = folder / "train-images-idx3-ubyte"
    path.write_bytes(path.read_bytes()[:-100])


def lose_a_label(folder):
    write_idx(folder / "train-labels-idx1-ubyte", read_split(folder, "train")[1][1:])


def mislabel(folder):
    write_idx(folder / "train-labels-idx1-ubyte", np.append(read_split(folder, "train")[1][1:], 10))


def remove(folder):
    folder.rename(folder.with_name("elsewhere"))


@pytest.mark.parametrize(
    ("damage", "words"),
    [(truncate, ["truncated"]), (lose_a_label, ["199", "200"]), (mislabel, ["label", "10"]), (remove, [])],
)
def test_bad_data_is_named_by_the_trainer_and_by_fl_sim(make_job, damage, words):
    job = make_job()
    damage(job.folder / "data/1")
    words = [*words, "data/1"]
    refused("fl_trainer", 1, words=words, cwd=job.folder)
    refused("fl_sim", job.recipe, *assignments(job.settings), words=words, cwd=job.folder)
    said = run(
        "fl_sim", job.recipe, *assignments(job.settings), "--processes", status=2, cwd=job.folder
    ).stderr
    assert said.count("error:") == 1 and all(word in said.splitlines()[-1] for word in words)


def test_an_id_outside_the_job_or_in_the_wrong_folder(make_job):
    job = make_job()
    refused("fl_trainer", 3, words=["id 3 is outside the job", "0 to 2"], cwd=job.folder)
    refused("fl_server", 1, words=["id 1 is outside the job"], cwd=job.folder)
    refused("fl_trainer", -1, words=["-1"], cwd=job.folder)
    refused(
        "fl_trainer",
        1,
        "--config",
        "fl_job_config/trainer0",
        words=["trainer0, not of trainer1"],
        cwd=job.folder,
    )
    refused("fl_trainer", 0, "--config", "nowhere", words=["nowhere", "fl_jobgen"], cwd=job.folder)
    refused("fl_trainer", 0, "--device", "tpu", words=["tpu"], cwd=job.folder)


def test_a_role_that_is_already_running_goes_on_unharmed(make_job):
    job = make_job()
    port = int(job.new_address().split(":")[1])
    job.edit_recipe("trainer0", "network", "trainer_port", port)
    job.start_all_but("trainer2")
    for role in ("scheduler", "server0", "trainer0"):
        job.await_log(role, "state in")
        refused(*job.command(role), words=[f"{role} is already running"], cwd=job.folder)
    refused("fl_trainer", 0, "--state", "other", words=[port, "already running"], cwd=job.folder)
    for flags in ([], ["--fresh"], ["--processes"]):
        refused("fl_sim", job.recipe, *assignments(job.settings), *flags, words=["in use"], cwd=job.folder)
    job.start("trainer2").wait().assert_undisturbed()


@pytest.mark.parametrize("role", ["scheduler", "server0", "trainer0"])
def test_a_port_in_use(make_job, role):
    job = make_job()
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        address = f"127.0.0.1:{squatter.getsockname()[1]}"
        refused(*job.command(role), "--ep", address, words=[address, "in use"], cwd=job.folder)


def test_a_different_job_is_refused_until_the_old_one_is_moved_aside(make_job):
    job = make_job().start().wait()
    (job.dir / "notes.txt").write_text("mine")
    before = snapshot(job.dir)
    job.generate({"local.lr": 0.5, "seed": 9, "local.threads": 2})
    words = ["different job", "local.lr was 0.05, now 0.5", "seed was 1, now 9"]
    for role in ("scheduler", "server0", "trainer0"):
        refused(*job.command(role), words=words, cwd=job.folder)
    for flags in ([], ["--processes"]):
        refused("fl_sim", job.recipe, *assignments(job.settings), *flags, words=words, cwd=job.folder)
    assert snapshot(job.dir) == before
    run("fl_sim", job.recipe, *assignments(job.settings), "--fresh", cwd=job.folder)
    assert (
        (job.folder / "job.old-1/model.safetensors").read_bytes()
        == before["model.safetensors"]
        != job.model()
    )
    assert (job.dir / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["model.safetensors", "metrics.jsonl", "recipe.yaml"])
def test_files_that_no_job_wrote_are_not_overwritten(make_job, name):
    job = make_job()
    job.dir.mkdir()
    (job.dir / name).write_text("precious")
    refused("fl_scheduler", words=[name], cwd=job.folder)
    assert snapshot(job.dir) == {name: b"precious"}


def test_results_are_not_wiped_when_the_journal_is_elsewhere(make_job):
    job = make_job().start().wait()
    refused("fl_scheduler", "--state", "other", words=["journal", "missing"], cwd=job.folder)
    job.assert_undisturbed()
