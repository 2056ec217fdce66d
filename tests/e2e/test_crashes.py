"""Crashes, stops and damaged storage lose nothing."""

import random
import shutil
import signal
import subprocess
import time

import psutil
import pytest
from federation import assignments, read_metrics, wait_until
from support import program, run

# Optimiser state and a place in the data are carried from round to round, and must come back too.
LONG = {
    "rounds": 60,
    "local.steps": 4,
    "local.momentum": 0.9,
    "local.keep_optimizer": True,
    "federation.servers": 3,
    "federation.per_round": 2,
    "federation.peer_timeout": 8,
}


@pytest.mark.parametrize(
    "victims", [["scheduler"], ["server1"], ["server0", "server2", "trainer1"], ["trainer0"], None]
)
@pytest.mark.threads
def test_kill_9_at_any_moment_changes_no_bit(make_job, victims):
    job = make_job(LONG, recipe="mnist_mlp").start()
    victims = victims or job.roles
    moments = random.Random(str(victims))
    for rounds in (0, 1, 10, 20, 30):
        job.await_round(rounds)
        time.sleep(moments.uniform(0, 0.03))
        if job.processes["scheduler"].poll() is None:
            job.kill(*victims)
            job.start(*victims)
    job.wait().assert_undisturbed()
    assert job.log(victims[0]).count("state in") >= 3


@pytest.mark.parametrize("delay", [0, 0.004, 0.02])
def test_kill_9_of_everything_while_the_job_is_ending(make_job, delay):
    job = make_job({"federation.peer_timeout": 3}, recipe="mnist_mlp").start()
    job.await_log("scheduler", "round 3/3")
    time.sleep(delay)
    job.kill(*job.roles)
    job.start().wait().assert_undisturbed()
    for trainer in job.trainers:
        assert (job.dir / "state" / trainer / "model.safetensors").read_bytes() == job.model()


def test_a_resume_after_a_servers_crash_waits_for_the_trainer_that_went_down_with_it(make_job):
    job = make_job({"rounds": 10**6, "federation.peer_timeout": 2}).start()
    job.await_round(2)
    job.kill("server0", "trainer1")
    job.await_log("scheduler", "lost server 0")
    job.start("server0").await_log("scheduler", "waiting for trainer 1")
    resumed = len(job.metrics())
    job.start("trainer1").await_round(resumed + 5)
    assert all(line["trainers"] == [0, 1, 2] for line in job.metrics())


@pytest.mark.parametrize("mode", [[], ["--processes"]])
def test_a_trainers_lost_state_is_reported(make_job, mode):
    job = make_job(LONG | {"rounds": 2, "federation.per_round": 3})
    for state in (job.simulate("job") / "state/trainer1").glob("*.state"):
        state.write_bytes(b"")
    said = run("fl_sim", job.recipe, *assignments(job.settings | {"rounds": 4}), *mode, cwd=job.folder).stderr
    assert said.count("warning from trainer 1") == 1 and "the result will differ" in said


def test_a_truncated_model_is_written_again(make_job):
    job = make_job().start().wait()
    (job.dir / "model.safetensors").write_bytes(job.model()[:-100])
    job.start().wait().assert_undisturbed()


def test_a_torn_line_of_metrics_is_mended_from_the_journal(make_job):
    job = make_job().start().wait()
    whole = (job.dir / "metrics.jsonl").read_bytes()
    (job.dir / "metrics.jsonl").write_bytes(whole[:-20])
    job.start().wait()
    assert (job.dir / "metrics.jsonl").read_bytes() == whole


def test_a_finished_job_says_so_and_goes_on_with_more_rounds_and_the_old_site_folders(make_job, tmp_path):
    job = make_job(LONG | {"rounds": 3}).start().wait()
    first, lines = job.model(), job.metrics()
    job.start().wait()
    assert "already finished" in job.log("scheduler")
    assert (job.model(), job.metrics()) == (first, lines)
    job.start("scheduler").wait()  # alone, it does not wait for the others
    sites = shutil.copytree(job.config, tmp_path / "sites")
    job.generate({"rounds": 6, "federation.peer_timeout": 20})
    job.start("scheduler").start(*job.roles[1:], flags=["--config", sites]).wait().assert_undisturbed()
    assert job.metrics()[:3] == lines


def test_a_job_goes_on_with_other_servers_and_in_the_simulator(make_job):
    job = make_job(LONG | {"rounds": 2}, recipe="lenet").start().wait()
    job.generate({"rounds": 4, "federation.servers": 2})
    job.start().wait()
    job.settings |= {"rounds": 6, "federation.servers": 1, "network.servers": None}
    job.simulate("job")
    job.assert_undisturbed()


def checkpoints(job, server="server1"):
    return sorted((job.dir / "state" / server).glob("*.checkpoint"))


def flip_a_bit(content, at):
    return content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: flip_a_bit(content, 5000), "checksum"),
        (
            lambda content: flip_a_bit(content, 8),
            "checksum",
        ),  # the version, which must not pass for a newer one
        (lambda content: content[:5000], "truncated"),
        (lambda content: b"", "truncated"),
    ],
)
def test_a_damaged_checkpoint_is_caught_and_the_one_before_serves(make_job, damage, words):
    job = make_job(LONG | {"rounds": 8}).start().wait()
    newest = checkpoints(job)[-1]
    newest.write_bytes(damage(newest.read_bytes()))
    job.generate({"rounds": 10})
    job.start().wait().assert_undisturbed()
    assert all(word in job.log("scheduler") for word in (newest.name, words, "falling back"))


def test_with_no_sound_checkpoint_the_job_stops_and_changes_nothing(make_job):
    job = make_job(LONG | {"rounds": 1}).start().wait()
    job.generate({"rounds": 2})
    job.start().wait()
    before = (job.model(), job.metrics())
    sound = {path: path.read_bytes() for path in checkpoints(job)}
    for path, content in sound.items():
        path.write_bytes(flip_a_bit(content, 100))
    job.generate({"rounds": 3})
    job.start().wait(status=1)
    assert "no checkpoint can be restored" in job.log("scheduler")
    assert (job.model(), job.metrics()) == before
    for path, content in sound.items():
        path.write_bytes(content)
    job.start().wait().assert_undisturbed()


def test_a_corrupt_journal_gets_a_clear_error(make_job):
    job = make_job().start().wait()
    journal = job.dir / "state/scheduler/journal.sqlite"
    journal.write_bytes(journal.read_bytes()[:5000])
    assert "journal is corrupt" in run("fl_scheduler", status=1, cwd=job.folder).stderr
    assert len(job.metrics()) == 3


@pytest.mark.parametrize(("role", "kib"), [("server0", 64), ("scheduler", 256), ("trainer0", 64)])
def test_a_full_disk_gets_a_clear_error_and_the_job_goes_on_once_there_is_room(make_job, role, kib):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs a mount namespace, for a small disk")
    job = make_job(LONG | {"federation.servers": 1, "federation.per_round": 3, "federation.min_per_round": 3})
    (job.folder / "small").mkdir()
    script = (
        f'mount -t tmpfs -o size={kib}k small small && "$@"; status=$?; cp -r small/. roomy; exit $status'
    )
    job.start_all_but(role)
    job.start(
        role,
        flags=["--state", "small"],
        wrapper=["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"],
    )
    job.wait(role, status=1)
    assert "free some" in job.log(role).splitlines()[-1]
    job.start(role, flags=["--state", "roomy"]).wait().assert_undisturbed()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.threads
def test_a_signal_stops_every_role_promptly_even_in_a_long_step(make_job, stop):
    job = make_job({"local.steps": 10**9}).start()
    for role in job.roles[1:]:
        job.await_log(role, "joined the scheduler")
    for process in job.processes.values():
        process.send_signal(stop)
    job.wait(status=1, patience=5)
    assert all("resumes the job" in job.log(role) for role in job.roles)
    assert job.summary()["status"] == "stopped"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("mode", [[], ["--processes"]])
@pytest.mark.threads
def test_fl_sim_stops_leaving_no_child_and_resumes(make_job, mode, stop):
    job = make_job(LONG | {"rounds": 10**6})
    command = [program("fl_sim"), job.recipe, *assignments(job.settings), *mode]
    process = job.processes["sim"] = subprocess.Popen(command, cwd=job.folder, stderr=subprocess.DEVNULL)
    job.await_round(5)
    children = psutil.Process(process.pid).children()
    assert len(children) == (len(job.roles) if mode else 0)
    process.send_signal(stop)
    assert process.wait(timeout=10) == (-stop if stop == signal.SIGKILL else 1)

    def is_gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE and child.num_threads() == 1
        except psutil.NoSuchProcess:
            return True

    wait_until(
        lambda: all(map(is_gone, children)), "the children to end", 10 if stop == signal.SIGKILL else 0
    )
    job.settings["rounds"] = len(read_metrics(job.dir)) + 100
    run("fl_sim", job.recipe, *assignments(job.settings), *mode, cwd=job.folder)
    job.assert_undisturbed()
