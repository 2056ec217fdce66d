"""Each way to install the Python package gives one that works with the sources and the build gone."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tarfile

import pytest
from own_code import needs_plain_build, simulate, write_script
from support import ROOT, run

pytestmark = needs_plain_build

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
SCRIPT = """
model = {"w": np.zeros(2)}
if ID < 0:
    flurry.save(model, "start.safetensors")
    print(flurry.__file__, flurry.__version__)
else:
    for round in flurry.rounds(model, samples=1):
        model["w"] += 1
    assert model["w"][0] == 2
"""


def call(*command, status=0, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture
def checkout(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build*", "tests", "runs", "mid_data", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "checkout", ignore=ignored)


def from_folder(checkout):
    return checkout / "python"


def from_wheel(checkout):
    """By way of a source distribution, as `python -m build` goes."""
    backend = "from scikit_build_core.build import build_sdist; build_sdist('..')"
    call(sys.executable, "-c", backend, cwd=checkout / "python")
    [sources] = checkout.glob("*.tar.gz")
    with tarfile.open(sources) as archive:
        assert not [name for name in archive.getnames() if "fl_job_config" in name]  # it may hold keys
    call(*PIP, "wheel", *OFFLINE, sources, cwd=checkout)
    return next(checkout.glob("flurry-*-py3-none-linux_*.whl"))


def from_git(checkout):
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        call("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *step, cwd=checkout)
    return f"git+file://{checkout}#subdirectory=python"


# The wheel is the one that always runs, since it alone fails when the source distribution lacks a folder.
@pytest.mark.parametrize(
    "source", [from_wheel, *(pytest.param(way, marks=pytest.mark.slow) for way in (from_folder, from_git))]
)
def test_it_installs_and_works_elsewhere(tmp_path, checkout, source):
    site, work = tmp_path / "site", tmp_path / "work"
    call(*PIP, "install", *OFFLINE, "--target", site, source(checkout))
    shutil.rmtree(checkout)
    [installed] = importlib.metadata.distributions(path=[str(site)])
    assert installed.requires == ["numpy>=1.22"] and (site / "flurry/py.typed").exists()
    assert "RUNPATH" not in call("readelf", "-d", site / "flurry/libflurry.so")

    command, alone = write_script(work, SCRIPT), {"PYTHONPATH": str(site), "FLURRY_LIBRARY": ""}
    place, version = call(*command, cwd=work, env=os.environ | alone).split()
    assert place.startswith(str(site))
    assert version == installed.version == run("fl_sim", "--version").stdout.split()[-1]
    (work / "own.yaml").write_text(
        "rounds: 2\nmodel: {name: external, weights: .}\nfederation: {trainers: 1}\n"
    )
    simulate("own.yaml", command, cwd=work, env=alone)

    # As on a host that lacks one of the system's libraries.
    library = site / "flurry/libflurry.so"
    library.write_bytes(library.read_bytes().replace(b"libzmq.so.5", b"libzmq.so.0"))
    message = call(*command, cwd=work, env=os.environ | alone, status=1)
    assert "libzmq.so.0" in message and "apt-get install libzmq5" in message


def test_a_build_names_the_packages_that_it_lacks(tmp_path):
    for name in ("libprotobuf-c", "libcrypto", "yaml-0.1", "jansson", "zlib", "libmicrohttpd"):
        (tmp_path / f"{name}.pc").write_text(f"Name: {name}\nDescription: present\nVersion: 3\n")
    environment = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    message = call(*PIP, "wheel", *OFFLINE, ROOT / "python", cwd=tmp_path, env=environment, status=1)
    assert "sudo apt-get install libzmq3-dev libuv1-dev\n" in message
