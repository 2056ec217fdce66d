"""The Python package, with dicts of NumPy arrays. tests/reference/test_client_torch.py has PyTorch's side."""

import json
import os
import re
import signal
import time
import urllib.request

import numpy as np
import psutil
from federation import wait_until
from own_code import external_job, needs_plain_build, run_python, start_own, write_script
from safetensors.numpy import load_file

pytestmark = needs_plain_build

SMALL = {"w": np.zeros(3, np.float32)}


def run_script(job, body):
    return start_own(job.start("scheduler", "server0"), write_script(job.folder, body)).wait()


def test_every_kind_of_array_is_averaged_and_changed_in_place(make_job):
    start = {
        "half": np.arange(6, dtype=np.float16).reshape(2, 3),
        "double": np.arange(4.0),
        "columns": np.arange(6, dtype=np.float32).reshape(2, 3),
        "strided": np.arange(4, dtype=np.float32),
        "swapped": np.arange(2, dtype=np.float32),
        "widened": np.arange(2, dtype=np.float32),
        "locked": np.arange(2, dtype=np.float32),
        "scalar": np.array(1, np.float32),
        "empty": np.zeros((0, 2), np.float32),
        "steps": np.array([2**53 + 1, -3]),
        "small": np.array(1, np.uint8),
        "flags": np.array([False, True]),
        "größe": np.ones(1, np.float32),
    }
    job = run_script(
        external_job(make_job, start),
        """
        model = {name: np.zeros_like(values) for name, values in load_file("start.safetensors").items()}
        model["columns"] = np.asfortranarray(model["columns"])
        model["strided"] = np.zeros(8, np.float32)[::-2]
        model["swapped"] = model["swapped"].astype(">f4")
        model["locked"].flags.writeable = False
        model["tied"], model["transposed"] = model["double"], model["half"].T
        kept = {name: model[name] for name in ("half", "double", "columns", "strided", "swapped", "steps")}
        for round in flurry.rounds(model, samples=[10, 30][ID]):
            assert (round.trainer, round.trainers, round.rounds, round.cancelled) == (ID, 2, 3, False)
            for name in set(model) - {"tied", "transposed", "flags", "scalar", "widened"}:
                model[name] += [4, 8][ID]
            model["scalar"] = model["scalar"] + [4, 8][ID]
            model["widened"] = model["widened"] + np.full(2, [4.0, 8.0][ID])
            model["flags"][:] = [ID == 1, ID == 0]
            round.report(loss=1, samples=3)
            round.report({"loss": np.float32(5 + 16 * ID)})
        assert all(model[name] is array for name, array in kept.items()) and "torch" not in sys.modules
        np.savez(f"final{ID}", **model)
        """,
    )
    expected = {name: values + 21 for name, values in start.items()} | {"flags": [True, False]}
    for found in (job.weights(), np.load(job.folder / "final0.npz"), np.load(job.folder / "final1.npz")):
        for name, values in expected.items():
            np.testing.assert_array_equal(found[name], values, name)
    assert job.weights().keys() == start.keys()
    assert [line["train"] for line in job.metrics()] == [{"loss": 0.25 * 2 + 0.75 * 6}] * 3


def test_evaluate_in_each_of_its_forms(make_job):
    job = run_script(
        external_job(make_job, SMALL, {"rounds": 7}),
        """
        model = {"w": np.zeros(3, np.float32)}
        def evaluate(given):
            assert given is model
            return [
                {"accuracy": ID, "auc": None},
                np.float32(ID),
                ({"accuracy": ID}, 4 - 3 * ID),
                (ID, np.int64(4 - 3 * ID)),
                (ID, 4 - 3 * ID, {"accuracy": 1}),
                {"accuracy": np.array([ID]), "samples": 4 - 3 * ID},
                None,
            ][int(model["w"][0]) - 1]
        either = [evaluate, lambda: evaluate(model)]
        for round in flurry.rounds(model, samples=[10, 30][ID], evaluate=either[ID]):
            model["w"] += 1
        """,
    )
    assert [(line.get("test"), line.get("test_samples")) for line in job.metrics()] == [
        ({"accuracy": 0.75}, 40),
        ({"loss": 0.75}, 40),
        ({"accuracy": 0.2}, 5),
        ({"loss": 0.2}, 5),
        ({"loss": 0.2, "accuracy": 1}, 5),
        ({"accuracy": 0.2}, 5),
        (None, None),
    ]


def test_mistakes_are_refused_at_once_and_by_name(make_job):
    start = {"a": np.zeros((2, 3), np.float32), "b": np.zeros(2, np.float32), "c": np.zeros(2, np.float32)}
    job = external_job(make_job, start, frozen=["c"])
    script = """
        good = load_file("start.safetensors")
        def refuse(model=good, trainer=0, **options):
            try:
                flurry.rounds(model, trainer, **{"samples": 1} | options)
            except flurry.InvalidError as error:
                print(error)
        refuse(good | {"a": good["a"].T, "b": np.zeros(3)})
        refuse(good | {"b": np.zeros(2)})
        refuse(good | {"d": np.zeros(2)})
        refuse({"a": good["a"], "c": good["c"]})
        refuse({"a": good["a"], "B": good["b"], "c": good["c"]})
        refuse(good | {"c": good["b"]})
        refuse(good | {"b": np.zeros(2, complex)})
        refuse(good | {"b": [0, 0]})
        refuse(list(good.values()))
        refuse(samples=None)
        refuse(samples=-1)
        refuse(samples=2**40)
        refuse(evaluate=lambda model, data: 0)
        refuse(trainer=None)
        refuse(trainer=2)
        refuse(trainer=1, config="fl_job_config/trainer0")
        refuse(config="nowhere")
        refuse(trainer=None, config="trainer0")
        refuse(scheduler="nonsense")
    """
    lines = run_python(write_script(job.folder, script)[1], cwd=job.folder).stdout.splitlines()
    expected = [
        "the model differs from the job's: a has shape 3x2 here, but 2x3 in the job",
        "b is F64 here, but F32 in the job",
        "d is not in the job",
        "the job's b is not here",
        "B is not in the job, and the job's b is not here",
        "is tied to",
        "b is complex128",
        "b is a list",
        "a torch.nn.Module or a dict of arrays",
        "samples, the size of this trainer's data, must be a whole number",
        "not -1",
        "up to 4294967295 samples",
        "the model or nothing",
        "set FLURRY_TRAINER_ID",
        "id 2 is outside the job",
        "the folder of trainer0, not of trainer1",
        "name the folder with FLURRY_CONFIG",
        "there is no folder trainer0; run fl_jobgen, or name the trainer's folder with FLURRY_CONFIG",
        "FLURRY_SCHEDULER: ",
    ]
    assert [words in line for words, line in zip(expected, lines, strict=True)] == [True] * len(expected), (
        lines
    )
    assert not job.dir.exists()


LOOP = """
model = {"w": np.zeros(3, np.float32)}
def join(**options):
    return flurry.rounds(model, samples=1, **options)
def spoil():
    model["w"] += 100
    raise ValueError("bad\\nbatch")
def progress(items):
    try:
        for item in items:
            yield item
    finally:
        print("done")
"""
BAD_BATCH = r"ValueError: bad batch \(\w+\.py:15\)"
LEFT = r"the training loop was left early \(\w+\.py:\d+\)"
# Each way to leave a loop: the code, its exit status, and what the scheduler must be told.
DEPARTURES = {
    "uncaught": ("for round in join(): spoil()", 1, BAD_BATCH),
    "caught": ("try:\n for round in join(): spoil()\nexcept ValueError: await_file('end')", 0, BAD_BATCH),
    "caught_above": (
        "def main():\n with open(__file__):\n  for i, round in enumerate(join()):\n   try: spoil()\n"
        "   finally: print()\ntry: main()\nexcept ValueError: pass\nawait_file('end')",
        0,
        BAD_BATCH,
    ),
    "wrapped": ("try:\n for round in progress(join()): spoil()\nexcept ValueError: pass", 0, BAD_BATCH),
    "wrapped_uncaught": ("job = join()\nfor round in progress(job): spoil()", 1, BAD_BATCH),
    "held": ("loop = iter(join())\nfor round in loop: spoil()", 1, BAD_BATCH),
    "debugged": ("sys.settrace(lambda *event: None)\nfor round in join(): spoil()", 1, BAD_BATCH),
    "with": ("try:\n with join() as job:\n  next(job)\n  spoil()\nexcept ValueError: pass", 0, BAD_BATCH),
    "thread": (
        "import threading\ndef main():\n for round in join(): spoil()\n"
        "threading.Thread(target=main).start()\nawait_file('end')",
        0,
        BAD_BATCH,
    ),
    "break": ("for round in join(): break\nawait_file('end')\nassert sys.gettrace() is None", 0, LEFT),
    "break_then_fail": ("for round in join(): break\nspoil()", 1, LEFT),
    "break_in_handler": ("try: spoil()\nexcept ValueError:\n for round in join(): break", 0, LEFT),
    "exit": ("for round in join(): sys.exit(3)", 3, f"{LEFT}|SystemExit: 3 .*"),
    "reshaped": ("for round in join(): model['w'] = np.zeros(4)", 1, r"InvalidError: w had shape \(3,\).*"),
    "ctrl_c": ("for round in join(): os.kill(os.getpid(), 2); time.sleep(9)", -2, "stopped by Ctrl-C"),
}


def test_leaving_the_loop_sends_no_update_and_says_why(make_job):
    settings = {"rounds": 1, "federation.min_per_round": 1}
    job = external_job(make_job, SMALL, settings, trainers=len(DEPARTURES) + 1).start("scheduler", "server0")
    for trainer, (name, (code, _, _)) in enumerate(DEPARTURES.items()):
        start_own(job, write_script(job.folder, LOOP + code, f"by_{name}.py"), trainer)
    start_own(job, write_script(job.folder, LOOP + "for round in join(): model['w'] += 1"), len(DEPARTURES))
    job.wait("scheduler", patience=60)
    (job.folder / "end").touch()
    [line] = job.metrics()
    for (name, (_, status, reason)), dropped in zip(DEPARTURES.items(), line["dropped"], strict=True):
        assert re.fullmatch(f"it failed: ({reason})", dropped["reason"]), (name, dropped)
        job.wait(f"trainer{dropped['id']}", status=status)
        assert "Exception ignored" not in job.log(f"trainer{dropped['id']}")
    assert job.weights()["w"].tolist() == [1, 1, 1]


def test_a_program_can_catch_its_error_and_join_again(make_job):
    script = """
for attempt in range(3):
    try:
        for round in join(evaluate=lambda: 1 / (attempt - 1)):
            model["w"] += 1
            if attempt == 0 and round.number == 2:
                spoil()
    except (ValueError, ZeroDivisionError):
        pass
assert model["w"][0] == 3
"""
    job = run_script(external_job(make_job, SMALL, trainers=1), LOOP + script)
    assert "from the evaluation: it failed: ZeroDivisionError" in job.log("scheduler")


def test_heartbeats_go_on_while_python_holds_its_lock(make_job):
    script = """
import ctypes
for round in join():
    ctypes.PyDLL(None).usleep(2500000)
"""
    settings = {"rounds": 1, "federation.peer_timeout": 1}
    job = run_script(external_job(make_job, SMALL, settings, trainers=1), LOOP + script)
    assert "silent" not in job.log("scheduler")
    assert job.metrics()[0]["seconds"] >= 2.5


def test_a_straggler_hears_that_its_round_is_over(make_job):
    script = """
for round in join():
    while ID == 1 and round.number == 1 and not round.cancelled:
        time.sleep(0.01)
    model["w"] += [1, 3][ID]
assert model["w"][0] == 1 + 2
"""
    settings = {"rounds": 2, "federation.round_timeout": 1, "federation.min_per_round": 1}
    job = run_script(external_job(make_job, SMALL, settings), LOOP + script)
    assert [line["trainers"] for line in job.metrics()] == [[0], [0, 1]]


def test_it_serves_its_status_and_ctrl_c_ends_a_wait(make_job):
    job = external_job(make_job, SMALL)
    start_own(job, write_script(job.folder, LOOP + "for round in join(): pass"), 1)
    job.await_log("trainer1", "/status")
    address = re.search(r"status at (\S+);", job.log("trainer1"))[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    wait_until(lambda: json.load(opener.open(address))["state"] == "connecting", "the status")
    assert json.load(opener.open(address))["id"] == 1
    began = time.monotonic()
    job.processes["trainer1"].send_signal(signal.SIGINT)
    job.wait("trainer1", status=-signal.SIGINT)
    assert time.monotonic() - began < 2
    assert job.log("trainer1").endswith("KeyboardInterrupt\n")


CRASHING = """
model = load_file("start.safetensors")
for round in flurry.rounds(model, samples=1 + ID):
    assert model["base"][0] == 5
    model["base"] += 1
    model["head"] += np.random.default_rng(round.seed).normal(size=2) + model["w"][0]
    model["w"] += model["head"].mean()
    if round.number == 3 and os.path.exists("stall"):
        if ID == 0 and os.fork() == 0:
            print("child", os.getpid(), flush=True)
            await_file("end")
            os._exit(0)
        print("stalled", flush=True)
        await_file("go")
save_file(model, f"final{ID}")
"""


def test_crashes_change_nothing_and_a_forked_child_holds_nothing(make_job):
    start = {"w": np.zeros(3, np.float32), "head": np.ones(2, np.float32), "base": np.full(2, 5.0)}
    calm, job = (
        external_job(make_job, start, {"rounds": 5}, private=["head"], frozen=["base"]) for _ in range(2)
    )
    run_script(calm, CRASHING)
    (job.folder / "stall").touch()
    command, place = write_script(job.folder, CRASHING), {"FLURRY_EP": job.new_address()}
    start_own(start_own(job.start("scheduler", "server0"), command, 1), command, 0, env=place)
    try:
        for role, words in (("trainer0", "stalled"), ("trainer0", "child"), ("trainer1", "stalled")):
            job.await_log(role, words)
        parent = psutil.Process(job.processes["trainer0"].pid)
        [child] = parent.children()
        assert len(parent.net_connections("all")) >= 4  # its port, the scheduler, and the server twice
        assert child.net_connections("all") == []
        assert not [file for file in child.open_files() if "state" in file.path]
        job.kill("trainer0", "scheduler", "server0")
        (job.folder / "stall").unlink()
        (job.folder / "go").touch()
        start_own(job.start("scheduler", "server0"), command, 0, env=place).wait()
        assert child.is_running()
    finally:
        (job.folder / "end").touch()
    assert job.model() == calm.model()
    finals = [(calm.folder / f"final{i}").read_bytes() for i in range(2)]
    assert [(job.folder / f"final{i}").read_bytes() for i in range(2)] == finals
    assert finals[0] != finals[1]
    assert load_file(job.folder / "final0")["w"].tolist() == job.weights()["w"].tolist()

    os.remove(job.folder / "final0")
    job.generate({"federation.peer_timeout": 0.2})
    start_own(job, command, 0).wait()  # with no scheduler at all
    assert (job.folder / "final0").read_bytes() == finals[0]


def test_a_job_that_fails_raises(make_job):
    job = external_job(make_job, SMALL, trainers=1).start("scheduler", "server0")
    start_own(job, write_script(job.folder, LOOP + "for round in join(): model['w'][1] = np.nan")).wait(
        status=1
    )
    assert re.search(r"\nflurry.Error: the scheduler stopped the job: .*NaN in w", job.log("trainer0"))


def test_save_writes_what_safetensors_reads_with_ties_once(tmp_path):
    script = """
        table = np.arange(6.0).reshape(2, 3)
        model = {"out": table.T, "in": table, "row": table[1], "odd": np.arange(6)[::2], "t": 2.5}
        flurry.save(model | {"none": np.zeros((0, 1), bool)}, "new/start.safetensors")
    """
    run_python(write_script(tmp_path, script)[1], cwd=tmp_path)
    saved = {name: values.tolist() for name, values in load_file(tmp_path / "new/start.safetensors").items()}
    assert saved == {"out": [[0, 3], [1, 4], [2, 5]], "odd": [0, 2, 4], "t": 2.5, "none": []}
