"""libflurry, as a C program sees it."""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from federation import read_metrics
from own_code import external_job, needs_plain_build, simulate, start_own
from safetensors.numpy import load_file
from support import BUILD, ROOT


def output_of(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_guest(make_job, half, env):
    job = external_job(make_job, {"w": np.zeros(3, np.float32), "steps": np.array(0)}, {"local.lr": 0.25})
    start_own(job, [BUILD / "tests/client/client_guest"], 0, env=env)
    job.await_log("trainer0", "\n")
    assert job.log("trainer0") == f"alone {half}\n"
    job.start("scheduler", "server0").wait()
    assert job.log("trainer0") == f"alone {half}\n", "the library printed"
    assert job.weights()["w"].tolist() == [3, 9, 0]
    assert [(line["train"], line["test"]) for line in job.metrics()] == [({"id": 0.5}, {"id": 0.5})] * 3


@pytest.mark.threads
def test_two_clients_in_one_process_leave_it_as_it_was(make_job):
    run_guest(make_job, "0.5", {"LC_ALL": "C"})


def test_a_program_may_write_its_numbers_with_commas(make_job, tmp_path):
    numbers = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    if shutil.which("localedef"):  # it complains of the categories that are left out
        subprocess.run(
            ["localedef", "-c", tmp_path / "commas"], input=numbers, text=True, capture_output=True
        )
    if not (tmp_path / "commas/LC_NUMERIC").exists():
        pytest.skip("needs localedef, and the character maps of Debian's locales package")
    # glibc's newlocale leaks its copy of LOCPATH, and p11-kit calls it as it loads.
    (tmp_path / "leaks").write_text("leak:argz_add_sep\n")
    settings = {"LOCPATH": str(tmp_path), "LC_ALL": "", "LANG": "C", "LC_NUMERIC": "commas"}
    settings["LSAN_OPTIONS"] = f"suppressions='{tmp_path}/leaks':print_suppressions=0"
    run_guest(make_job, "0,5", settings)


@needs_plain_build
def test_it_exports_its_header_and_links_no_model_code():
    library = BUILD / "lib/libflurry.so"
    declared = re.findall(r"^FLURRY_API .*?\b(flurry_\w+)\(", (ROOT / "include/flurry.h").read_text(), re.M)
    exported = output_of("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    assert sorted(exported) == sorted(["FLURRY_1", *(f"{name}@@FLURRY_1" for name in declared)])
    dynamic = output_of("readelf", "-d", library)
    assert "[libflurry.so.1]" in dynamic
    needed = set(re.findall(r"Shared library: \[lib([a-z-]+?)(?:-0)?\.so", dynamic)) - {"c", "m", "pthread"}
    assert needed == {"crypto", "jansson", "microhttpd", "protobuf-c", "uv", "yaml", "z", "zmq"}
    assert not re.search(r"fl_(graph|network|dataset)_", output_of("nm", library))
    assert not re.search(r"\b(_?exit|abort)@", output_of("nm", "-D", "--undefined-only", library))


@needs_plain_build
@pytest.mark.parametrize("way", ["pkg-config", "cmake"])
def test_the_example_builds_against_an_installed_copy_that_has_moved(tmp_path, way):
    output_of("cmake", "--install", BUILD, "--component", "client", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    [library] = prefix.rglob("libflurry.so")
    example = shutil.copytree(ROOT / "examples/c", tmp_path / "example")
    if way == "cmake":
        output_of("cmake", "-B", ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=example)
        output_of("cmake", "--build", ".", cwd=example)
    else:
        found = os.environ | {"PKG_CONFIG_LIBDIR": str(library.parent / "pkgconfig")}
        flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "flurry", env=found))
        strict = ["-std=c99", "-pedantic", "-Wall", "-Werror", f"-Wl,-rpath,{library.parent}"]
        output_of("cc", *strict, "line.c", "-o", "line", *flags, cwd=example)
        output_of("c++", "-fsyntax-only", "-pedantic", "-Werror", "-x", "c++", prefix / "include/flurry.h")
    assert str(prefix) in output_of("ldd", example / "line")
    output_of(example / "line", "line.safetensors", cwd=example)
    simulate("line.yaml", ["./line"], cwd=example)
    job_dir = example / "runs/line"
    np.testing.assert_allclose(load_file(job_dir / "model.safetensors")["line"], [3, -1], atol=1e-3)
    assert (job_dir / "logs/trainer2/out.log").read_text() == "slope 3.000, intercept -1.000\n"
    assert read_metrics(job_dir)[-1]["train"]["loss"] < 1e-6
