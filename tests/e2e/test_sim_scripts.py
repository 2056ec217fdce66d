"""fl_sim RECIPE --processes -- COMMAND"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from federation import read_metrics, wait_until
from own_code import needs_plain_build, run_python, simulate, write_script
from safetensors.numpy import load_file, save_file
from support import ROOT, refused

RECIPE = "rounds: 3\njob_dir: job\nmodel: {name: external, weights: .}\nfederation: {trainers: 3}\n"
LOOP = """
model = load_file("start.safetensors")
for round in flurry.rounds(model, samples=1):
    model["w"] += 1
"""


@pytest.fixture
def folder(tmp_path):
    save_file({"w": np.zeros(2, np.float32)}, tmp_path / "start.safetensors")
    (tmp_path / "own.yaml").write_text(RECIPE)
    return tmp_path


def error_of(folder, command, *flags, status=1):
    return simulate("own.yaml", command, *flags, cwd=folder, status=status, timeout=25).stderr.splitlines()[
        -1
    ]


@needs_plain_build
def test_each_script_gets_its_place_and_the_final_model_also_when_run_again(folder):
    names = ["FLURRY_TRAINER_ID", "FLURRY_TRAINERS", "FLURRY_CONFIG", "MKL_NUM_THREADS", "PYTHONUNBUFFERED"]
    report = f"print([model['w'].item(0), sys.argv[1:], sys.stdin.read(), *map(os.environ.get, {names})])"
    command = [*write_script(folder, LOOP + report), "--json", "a b"]
    result = simulate("own.yaml", command, "--set", "local.threads=2", "--json", cwd=folder)
    assert json.loads(result.stdout)["status"] == "finished"
    line = f"{[3.0, ['--json', 'a b'], '', '1', '3', str(folder / 'job/config'), '2', '1']}\n"
    assert (folder / "job/logs/trainer1/out.log").read_text() == line

    # This one has lost its copy, and starts later than a finished job's scheduler usually stays.
    (folder / "job/state/trainer1/model.safetensors").unlink()
    write_script(folder, "time.sleep(3.5 * (ID == 1))" + LOOP + report)
    simulate("own.yaml", command, "--set", "local.threads=2", cwd=folder, timeout=25)
    assert (folder / "job/logs/trainer1/out.log").read_text() == line * 2


@needs_plain_build
def test_the_job_goes_on_without_one_script_that_dies(folder):
    command = write_script(folder, LOOP + "    assert ID != 1 or round.number < 2, 'no data'")
    log = simulate("own.yaml", command, cwd=folder).stderr
    assert f"(AssertionError: no data); see {folder}/job/logs/trainer1/err.log; the job goes on" in log
    assert read_metrics(folder / "job")[1]["dropped"] == [
        {"id": 1, "reason": "it failed: AssertionError: no data (train.py:13)"}
    ]


@needs_plain_build
@pytest.mark.parametrize(
    ("script", "words"),
    [
        (LOOP + "    1 / 0", "exited with status 1 (ZeroDivisionError: division by zero)"),
        (LOOP + "    break", "exited before the job's last round"),
        (LOOP + "    os.abort()", "killed by signal 6"),
        ("1 / (ID - 2)" + LOOP, "trainer2 exited with status 1 (ZeroDivisionError"),
        (LOOP + "assert ID != 1", "the job is finished, but then trainer1 exited with status 1"),
    ],
    ids=["all die", "all leave", "all crash", "one dies before joining", "one dies afterwards"],
)
def test_a_script_that_fails_is_named_with_its_log(folder, script, words):
    error = error_of(folder, write_script(folder, script))
    assert words in error and f"see {folder}/job/logs/trainer" in error


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        (["no-such-program"], 2, "cannot run no-such-program: No such file"),
        (["./own.yaml"], 2, "cannot run ./own.yaml: Permission denied"),
        ([sys.executable, "trian.py"], 2, "can't open file"),
        (["true"], 1, "exited without joining the job"),
    ],
)
def test_a_command_that_is_no_trainer(folder, command, status, words):
    error = error_of(folder, command, status=status)
    assert words in error and error.endswith("/err.log")


def test_a_script_that_never_joins_is_ended_with_all_that_it_started(folder):
    command = ["sh", "-c", "sleep 600 & echo $! >> sleepers; wait"]
    error = error_of(folder, command, "--set", "federation.give_up_after=1")
    assert "trainer0 had not joined after 1 s" in error and error.endswith("trainer0/err.log")

    def is_gone(pid):
        try:
            return psutil.Process(pid).status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    sleepers = list(map(int, (folder / "sleepers").read_text().split()))
    wait_until(lambda: len(sleepers) == 3 and all(map(is_gone, sleepers)), "the sleepers to end", 5)


def test_a_command_needs_its_dashes_and_processes(folder):
    refused("fl_sim", "own.yaml", "--processes", "python", "train.py", words=["'python'", "--"], cwd=folder)
    refused("fl_sim", "own.yaml", "--", "python", "train.py", words=["needs --processes"], cwd=folder)
    refused("fl_sim", "--processes", "--", "own.yaml", words=["-- python train.py"], cwd=folder)


@needs_plain_build
def test_the_four_hospitals_do_as_well_as_one_that_has_all_their_data(tmp_path):
    data = Path(os.environ.get("FL_TEST_DATA", "absent")).resolve() / "tabular/heart"
    if not data.is_dir():
        pytest.skip(
            "needs the UCI Heart Disease files: set FL_TEST_DATA to a folder that holds tabular/heart/"
        )
    example = ROOT / "examples/heart.py"
    run_python(example, "--save-start", "heart.safetensors", cwd=tmp_path)
    simulate(example.with_suffix(".yaml"), [sys.executable, example, data], cwd=tmp_path)
    last = read_metrics(tmp_path / "runs/heart")[-1]
    assert last["samples"] + last["test_samples"] == 920

    # The same table for both, but pooled and solved by Newton's method.
    reading = f"""
        sys.path.insert(0, {str(example.parent)!r})
        import heart, pathlib
        sites = [heart.read_patients(path) for path in pathlib.Path({str(data)!r}).glob("processed.*")]
        np.save("table", np.vstack([np.c_[x, np.ones(len(y)), y, np.arange(len(y)) % 4] for x, y in sites]))
    """
    run_python(write_script(tmp_path, reading)[1], cwd=tmp_path)
    table = np.load(tmp_path / "table.npy")
    train, test = table[table[:, 15] != 3], table[table[:, 15] == 3]
    pooled = np.zeros(14)
    for _ in range(10):
        chances = 1 / (1 + np.exp(-train[:, :14] @ pooled))
        curvature = train[:, :14].T * (chances * (1 - chances)) @ train[:, :14]
        pooled -= np.linalg.solve(curvature, train[:, :14].T @ (chances - train[:, 14]))
    model = load_file(tmp_path / "runs/heart/model.safetensors")
    ours, best = (
        np.mean((test[:, :14] @ weights > 0) == test[:, 14])
        for weights in (np.append(model["weight"], model["bias"]), pooled)
    )
    assert last["test"]["accuracy"] == pytest.approx(ours)
    assert ours > best - 0.02
    print(f"federated {ours:.4f}, pooled {best:.4f}")
