"""Choosing a device and loading the plug-in. No test here needs a GPU, or uses one that is there."""

import ctypes
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from federation import assignments
from prefix import STAND_INS
from support import BUILD, program, refused, run

PLUGIN = BUILD / "lib/flurry/libflurry_cuda.so"
FACTS = "is Pretend 9000, capability 8.6, with 1.5 of 2.0 GiB free"
JOB = {"rounds": 2, "data.path": "digits", "federation.trainers": 8, "local.batch_size": 16}


def simulation(*flags, job_dir="job", **settings):
    return ["fl_sim", "mnist_softmax", *assignments(JOB | settings), "--job-dir", job_dir, "--json", *flags]


def has_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


without_driver = pytest.mark.skipif(has_driver(), reason="this machine has an NVIDIA driver")
UNMASKED = {key: value for key, value in os.environ.items() if key != "CUDA_VISIBLE_DEVICES"}


@without_driver
def test_with_no_driver_auto_says_so_once_and_maps_no_cuda_library(make_job):
    job = make_job().start("trainer0", wrapper=["env", "-u", "CUDA_VISIBLE_DEVICES"])
    job.await_log("trainer0", "using the CPU: there is no NVIDIA driver")
    maps = Path(f"/proc/{job.processes['trainer0'].pid}/maps").read_text()
    assert "libc.so" in maps
    assert not re.findall(r"lib(?:cuda|cublas|cudnn|flurry_cuda)", maps)
    job.start_all_but("trainer0").wait()
    assert job.log("trainer0").count("using the CPU") == 1
    assert job.summary()["devices"][0].startswith("cpu")


@without_driver
def test_with_no_driver_cuda_is_refused(make_job):
    job = make_job()
    words = ["device cuda", "no NVIDIA driver", "cpu or auto"]
    refused("fl_trainer", 0, "--device", "cuda", words=words, cwd=job.folder, env=UNMASKED)
    refused("fl_trainer", "--self-test", "--device", "cuda", words=words, env=UNMASKED)


def test_hidden_gpus_are_named_as_the_cause(tmp_path, digits):
    cause = 'no GPU is visible with CUDA_VISIBLE_DEVICES=""'
    refused(*simulation("--device", "cuda:0"), words=["device cuda:0", cause], cwd=tmp_path)
    assert not (tmp_path / "job").exists()
    assert run(*simulation("--workers", 4), cwd=tmp_path).stderr.count(f"using the CPU: {cause}") == 1
    model = tmp_path / "job/model.safetensors"
    refused("fl_model", "eval", model, "--data", digits, "--device", "cuda", words=[cause])
    assert "GPU" not in run("fl_model", "eval", model, "--data", digits).stderr


def test_the_programs_link_no_cuda_library():
    for path in (BUILD / "bin").iterdir():
        needed = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
        assert "libc.so" in needed
        assert not re.findall(r"libcu(?:da|blas|dnn)", needed), path


def test_the_plugin_is_loaded_only_when_it_is_wanted(prefix, digits):
    assert "pretend" not in prefix.run(*simulation("--device", "cpu")).stderr
    for result, cause in [(100, "the NVIDIA driver finds no GPU"), (803, "does not start (error 803)")]:
        log = prefix.run(*simulation("--fresh"), PRETEND_DRIVER_ERROR=str(result)).stderr
        assert cause in log
        assert "pretend" not in log


def test_workers_spread_over_the_gpus_and_each_holds_the_data_once(prefix, digits):
    result = prefix.run(*simulation("--workers", 7))
    assert re.findall(r"engine on (\d), tf32 0, deterministic 1", result.stderr) == list("0120120")
    kept = re.findall(r"(\d+) bytes kept on (\d)", result.stderr)
    assert kept == [(str(images * 784), gpu) for gpu in "012" for images in (400, 100)]
    assert result.stderr.count("dropped from") == len(kept)
    assert re.findall(rf"cuda:(\d) {FACTS}", result.stderr) == list("012")
    assert json.loads(result.stdout)["devices"] == ["cuda (Pretend 9000) and 2 more"]


@pytest.mark.parametrize("fault", ["", "full"])
def test_batches_are_the_same_whether_or_not_the_shards_fit(prefix, make_job, fault):
    job = make_job()
    settings = job.settings | {"data.path": f"{job.folder}/data/{{id}}", "job_dir": str(job.dir)}
    log = prefix.run("fl_sim", job.recipe, *assignments(settings), "--workers", 1, PRETEND_FAULT=fault).stderr
    assert log.count("bytes kept") == (0 if fault else 6)
    assert ("cuda:0 has no room to keep 6 of 6" in log) == bool(fault)
    assert job.model() == (job.simulate() / "model.safetensors").read_bytes()


def test_trainers_take_the_gpus_in_turn(prefix, digits):
    settings = {"federation.trainers": 4, "data.partition": "iid", "local.tf32": True}
    prefix.run(*simulation("--processes", **settings, **{"local.deterministic": False}))
    for trainer, gpu in enumerate([0, 1, 2, 0]):
        log = (prefix.folder.parent / f"job/logs/trainer{trainer}/err.log").read_text()
        assert f"cuda:{gpu} {FACTS}" in log
        assert f"engine on {gpu}, tf32 1, deterministic 0" in log


def test_a_job_resumes_on_another_device_with_other_gpu_options(prefix, digits):
    prefix.run(*simulation("--device", "cpu"))
    result = prefix.run(*simulation("--device", "cuda:2", rounds=3, **{"local.tf32": True}))
    assert set(re.findall(r"engine on (\d)", result.stderr)) == {"2"}
    assert len(json.loads(result.stdout)["devices"]) == 2
    scoring = ["fl_model", "eval", "job/model.safetensors", "--data", digits]
    assert f"cuda:0 {FACTS}" in prefix.run(*scoring).stderr
    log = prefix.run(*scoring, "--device", "cuda:3", status=2).stderr
    assert "device cuda:3: there are 3 visible GPUs, cuda:0 to cuda:2" in log


def test_auto_passes_over_a_gpu_that_does_not_work(prefix, digits):
    log = prefix.run(*simulation("--workers", 1), PRETEND_FAULT="first_busy").stderr
    assert f"cuda:1 {FACTS}" in log
    log = prefix.run(*simulation("--fresh"), PRETEND_FAULT="all_busy").stderr
    assert "using the CPU: GPU 2 does not work: it is busy" in log
    log = prefix.run(*simulation("--device", "cuda"), status=2, PRETEND_FAULT="first_busy").stderr
    assert "GPU 0 does not work: it is busy" in log


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "this build has no CUDA back end"),
        (b"not a library", "the CUDA back end does not load"),
        ("libdriver_cuda.so", "is not Flurry's CUDA back end"),
        ("liboutdated_cuda.so", "has version 1, and this program needs"),
    ],
)
def test_a_plugin_that_is_no_use_is_named(prefix, digits, content, cause):
    prefix.plugin.unlink()
    if content:
        prefix.plugin.write_bytes(
            content if isinstance(content, bytes) else (STAND_INS / content).read_bytes()
        )
    for flags, status in [([], 0), (["--device", "cuda"], 2)]:
        log = prefix.run(*simulation(*flags), status=status).stderr
        assert cause in log
        assert str(prefix.plugin) in log


def test_the_plugin_is_sought_only_beside_the_real_program(prefix, tmp_path):
    link = tmp_path / "elsewhere/bin/fl_trainer"
    link.parent.mkdir(parents=True)
    link.symlink_to(prefix.folder / "bin/fl_trainer")
    check = [link, "--self-test", "relu", "--device", "cuda"]
    assert FACTS in prefix.run(*check).stdout
    for place in (".", "lib/flurry", "elsewhere/lib/flurry", "elsewhere/bin", prefix.folder / "driver"):
        (tmp_path / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(prefix.plugin, tmp_path / place)
    prefix.plugin.unlink()
    log = prefix.run(*check, status=2).stderr
    assert "this build has no CUDA back end" in log
    assert "pretend" not in log.replace(str(tmp_path), "")


@pytest.mark.skipif(not PLUGIN.exists(), reason="built without the CUDA toolkit")
def test_an_installed_copy_loads_its_own_plugin(prefix):
    shutil.rmtree(prefix.folder / "bin")
    prefix.plugin.unlink()
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix.folder], check=True, capture_output=True)
    for trainer, plugin in [("fl_trainer", prefix.plugin), (program("fl_trainer"), PLUGIN)]:
        command = [trainer, "--self-test", "--device", "cuda"]
        log = prefix.run(*command, status=2, LD_DEBUG="files", CUDA_VISIBLE_DEVICES="").stderr
        assert f"calling init: {plugin}" in log
