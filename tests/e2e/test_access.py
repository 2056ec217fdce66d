"""Only the keys on the roster get in, each as itself."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest
from federation import wait_until
from rogue import Rogue, dealer
from support import refused, run


@pytest.fixture
def job(make_job):
    """Waiting for trainer 1, whom the test plays."""
    job = make_job({"federation.peer_timeout": 3}).start_all_but("trainer1")
    job.await_log("scheduler", "server 0 joined")
    return job


def assert_unharmed(job):
    assert "trainer 1 joined" not in job.log("scheduler")
    job.start("trainer1").wait().assert_undisturbed()


def test_an_unlisted_key(job, tmp_path):
    folder = shutil.copytree(job.config / "trainer1", tmp_path / "stolen")
    run("fl_jobgen", "keygen", "--out", folder, "--new-keys")
    job.start("trainer1", flags=["--config", folder]).wait("trainer1", status=1, patience=20)
    assert "refused our key" in job.log("trainer1")
    job.await_log("scheduler", "refused a peer at 127.0.0.1: its key is not on this job's roster")
    assert_unharmed(job)


def test_a_key_from_another_job(job, make_job):
    other = make_job(job.settings)
    other.start("trainer1").wait(status=1, patience=20)
    assert "another job" in other.log("trainer1").splitlines()[-1]
    for role in ("scheduler", "server0"):
        job.await_log(role, "refused a peer: it does not know our key")
    assert_unharmed(job)


def test_a_trainer_that_claims_anothers_id(make_job, tmp_path):
    job = make_job().start_all_but("trainer1", "trainer2")
    folder = shutil.copytree(job.config / "trainer1", tmp_path / "forged")
    shutil.copy(job.config / "trainer2/secret.key", folder)
    job.start("trainer1", flags=["--config", folder]).wait("trainer1", status=2)
    for role in ("scheduler", "trainer1"):
        assert "it claims id 1, but its key is that of trainer2" in job.log(role)
    assert_unharmed(job.start("trainer2"))


def test_a_site_folder_whose_recipe_was_changed(job, tmp_path):
    sound = (job.config / "trainer1/recipe.yaml").read_bytes()
    job.edit_recipe("trainer1", "local", "lr", 5)
    job.start("trainer1").wait("trainer1", status=2)
    assert "different jobs" in job.log("trainer1") and "refused trainer1" in job.log("scheduler")
    (job.config / "trainer1/recipe.yaml").write_bytes(sound)
    assert_unharmed(job)


@pytest.mark.parametrize("mechanism", ["null", "plain"])
@pytest.mark.parametrize("door", ["scheduler", "server", "local socket"])
def test_no_key_or_no_ticket_gets_no_answer(job, door, mechanism):
    server = job.settings["network.servers"][0]
    with Rogue(job, 1) as rogue, dealer() as stranger:
        key = rogue.role["roster"]["server0"]["curve"]
        local = Path(f"/tmp/flurry-{os.geteuid()}/{key[:16]}-{server.split(':')[1]}")
        assert local.is_socket() and stat.S_IMODE(local.parent.stat().st_mode) == 0o700
        if mechanism == "plain":
            stranger.plain_username, stranger.plain_password = b"trainer0", bytes(32)
        doors = {"scheduler": f"tcp://{job.settings['network.scheduler']}", "server": f"tcp://{server}"}
        stranger.connect(doors.get(door, f"ipc://{local}"))
        stranger.linger = 0
        stranger.send(
            rogue.encode(trainer_report=rogue.state) if door == "scheduler" else rogue.encode(probe={})
        )
        job.await_log("scheduler" if door == "scheduler" else "server0", "refused a peer")
        assert not stranger.poll(200)
    assert_unharmed(job)


def test_a_listed_trainer_gets_no_weights_without_a_credit(make_job):
    job = make_job().start("scheduler", "server0")
    job.await_log("server0", "joined the scheduler")
    with Rogue(job, 1) as rogue:
        generation = rogue.listen(
            lambda message: message.HasField("trainer_order")
        ).trainer_order.terms.generation
        rogue.server.send(rogue.encode(pull={"generation": generation}))
        job.await_log("server0", "refused a download by trainer1")
        assert not rogue.server.poll(200)


def test_of_two_processes_with_one_id_the_older_is_sent_away(make_job):
    job = make_job().start("scheduler", "trainer1")
    job.await_log("trainer1", "joined the scheduler")
    job.processes["older"] = job.processes.pop("trainer1")
    job.start("trainer1", flags=["--state", "elsewhere"])
    assert job.processes["older"].wait(60) == 2
    assert "a newer process has joined with this id" in job.log("trainer1")
    del job.processes["older"]
    job.start("server0", "trainer0", "trainer2").wait().assert_undisturbed()


def test_a_site_makes_its_own_key_and_hands_over_only_the_public_half(make_job, tmp_path):
    job = make_job()
    site = tmp_path / "site"
    run("fl_jobgen", "keygen", "--out", site, umask=0)
    secret = (site / "secret.key").read_text()
    assert stat.S_IMODE((site / "secret.key").stat().st_mode) == 0o600
    assert (
        "kept" in run("fl_jobgen", "keygen", "--out", site).stdout
        and (site / "secret.key").read_text() == secret
    )
    assert not any(half in (site / "site.pub").read_text() for half in json.loads(secret)["secret"].values())
    refused(
        "fl_jobgen",
        "lenet",
        "--set",
        f"federation.keys.1={site}/secret.key",
        words=["secret key"],
        cwd=tmp_path,
    )
    twice = f"federation.keys={{1: {site}/site.pub, 2: {site}/site.pub}}"
    refused("fl_jobgen", "lenet", "--set", twice, words=["same key"], cwd=tmp_path)
    job.generate({"federation.keys": {"1": str(site / "site.pub")}})
    refused("fl_trainer", 1, words=["secret.key is missing"], cwd=job.folder)
    shutil.copytree(job.config / "trainer1", site, dirs_exist_ok=True)
    job.start_all_but("trainer1").start("trainer1", flags=["--config", site]).wait().assert_undisturbed()


def test_a_key_is_revoked_without_starting_over(make_job):
    job = make_job({"rounds": 10**6}).start()
    job.await_round(2)
    job.kill("scheduler")
    before = job.metrics()
    job.generate({"federation.revoked": [1]})
    job.start("scheduler").wait("trainer1", status=1)
    wait_until(lambda: job.metrics()[-1]["dropped"], "a round without trainer 1")
    assert "revoked" in job.log(
        "trainer1"
    ) and "refused trainer1 at 127.0.0.1: its key is revoked" in job.log("scheduler")
    assert job.metrics()[: len(before)] == before
    assert job.metrics()[-1]["dropped"] == [{"id": 1, "reason": "its key is revoked"}]
