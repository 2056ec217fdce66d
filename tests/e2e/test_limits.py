"""Input past a stated limit is refused quickly, in little memory."""

import json

import pytest
from rogue import Rogue
from support import refused, sanitized

CAPS = {"memory_mib": 400, "timeout": 20}
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 20))
WIDE = f"a: &a {'x' * 500_000}\nb: [{'*a,' * 10_000}]\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("#" * (2 << 20), ["limit of 1048576 bytes"]),
        ("a: " + "[" * 500_000, ["deeper than the limit of 32"]),
        (LAUGHS, ["limit of 200000 values"]),
        (WIDE, ["aliases expand past the limit"]),
    ],
    ids=["size", "nesting", "aliases", "long aliases"],
)
def test_a_recipe_past_a_limit(tmp_path, content, words):
    (tmp_path / "job.yaml").write_text(content)
    refused("fl_jobgen", "job.yaml", words=words, cwd=tmp_path, **CAPS)


def test_a_recipe_without_end(tmp_path):
    refused("fl_jobgen", "/dev/zero", words=["limit"], cwd=tmp_path, **CAPS)


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("federation.trainers=10000001", ["to 10000000"]),
        ("federation.trainers=20001", ["limit of 20000 real trainers"]),
        ("federation.servers=257", ["to 256"]),
        ("model.options.hidden=1000000", ["limit"]),
    ],
)
def test_a_job_past_a_limit(tmp_path, assignment, words):
    refused("fl_jobgen", "mnist_mlp", "--set", assignment, words=words, cwd=tmp_path, **CAPS)
    assert list(tmp_path.iterdir()) == []


def test_too_many_tensors(make_job):
    job = make_job()
    path = job.config / "scheduler/role.json"
    role = json.loads(path.read_text())
    role["tensors"] = [role["tensors"][1] | {"name": f"t{i}"} for i in range(65537)]
    path.write_text(json.dumps(role))
    refused("fl_scheduler", words=["role.json", "at most 65536 tensors"], cwd=job.folder, **CAPS)


def test_a_huge_frame_is_cut_off_unread_and_the_job_goes_on(make_job):
    job = make_job().start_all_but("trainer1")
    job.await_log("scheduler", "server 0 joined")
    with Rogue(job, 1) as rogue:
        for link in (rogue.scheduler, rogue.server):
            with link.get_monitor_socket() as monitor:
                link.send(bytes(200 << 20))
                while int.from_bytes(monitor.recv_multipart()[0][:2], "little") != 0x200:  # disconnected
                    assert monitor.poll(60_000)
                link.disable_monitor()
    for role in ("scheduler", "server0"):
        with open(f"/proc/{job.processes[role].pid}/status") as status:
            peak_kib = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        assert peak_kib < (150 if sanitized() else 40) << 10
    job.start("trainer1").wait().assert_undisturbed()
