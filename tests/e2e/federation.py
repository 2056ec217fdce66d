"""A job run by hand: its folders, and one real process for each role."""

import json
import signal
import socket
import subprocess
import time

import psutil
import yaml
from safetensors.numpy import load_file
from support import program, run, write_digits

PATIENCE = 90


def assignments(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")]


def wait_until(condition, what, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)
    return result


def read_metrics(job_dir):
    path = job_dir / "metrics.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def carries(counted, tensor_bytes, frames):
    """Whether a byte count is that of these tensors, and of the headers and probes around that many frames.

    test_traffic.py checks the count to the byte.
    """
    return tensor_bytes + 40 * frames < counted < tensor_bytes + 700 * frames


def reserve_port():
    """While the socket is open nobody else is given its port, but a role can still listen on it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Job:
    """Settings are dotted recipe keys. Every path is relative to `folder`, the roles' working directory."""

    def __init__(self, folder, settings=None, shards=(120, 200, 80), recipe="mnist_softmax"):
        self.folder, self.recipe = folder, recipe
        self.config, self.dir = folder / "fl_job_config", folder / "job"
        self.processes, self.holders = {}, []
        for trainer, samples in enumerate(shards):
            write_digits(folder / f"data/{trainer}", train=samples, test=min(samples, 30), seed=10 * trainer)
        self.settings = {
            "rounds": 3,
            "job_dir": "job",
            "data.path": "data/{id}",
            "federation.trainers": len(shards),
            "federation.servers": 1,
            "network.scheduler": self.new_address(),
            "network.trainer_port": 0,
            "network.dashboard": "127.0.0.1:0",
            "network.server_status": "127.0.0.1:0",
        }
        self.generate(settings)

    def new_address(self):
        self.holders.append(reserve_port())
        return f"127.0.0.1:{self.holders[-1].getsockname()[1]}"

    def generate(self, settings=None, *flags):
        self.settings |= settings or {}
        servers = self.settings.get("network.servers", [])[: self.settings["federation.servers"]]
        servers += [self.new_address() for _ in range(self.settings["federation.servers"] - len(servers))]
        self.settings["network.servers"] = servers
        return run("fl_jobgen", self.recipe, *assignments(self.settings), *flags, cwd=self.folder)

    @property
    def servers(self):
        return [f"server{j}" for j in range(self.settings["federation.servers"])]

    @property
    def trainers(self):
        return [f"trainer{i}" for i in range(self.settings["federation.trainers"])]

    @property
    def roles(self):
        return ["scheduler", *self.servers, *self.trainers]

    def command(self, role):
        kind = role.rstrip("0123456789")
        return [f"fl_{kind}", *([role[len(kind) :]] if kind != role else [])]

    def start(self, *roles, flags=(), cwd=None, wrapper=()):
        for role in roles or self.roles:
            assert role not in self.processes or self.processes[role].poll() is not None
            name, *operands = self.command(role)
            with open(self.folder / f"{role}.log", "a") as log:
                command = [*wrapper, program(name), *operands, *map(str, flags)]
                self.processes[role] = subprocess.Popen(
                    command, cwd=cwd or self.folder, stdout=log, stderr=log
                )
        return self

    def start_all_but(self, *absent):
        return self.start(*(role for role in self.roles if role not in absent))

    def kill(self, *roles):
        for role in roles:
            self.processes[role].kill()
        for role in roles:
            self.processes.pop(role).wait()

    def freeze(self, role):
        self.processes[role].send_signal(signal.SIGSTOP)
        wait_until(lambda: psutil.Process(self.processes[role].pid).status() == "stopped", f"{role} to stop")

    def thaw(self, role):
        self.processes[role].send_signal(signal.SIGCONT)

    def wait(self, *roles, status=0, patience=PATIENCE):
        for role in roles or list(self.processes):
            wait_until(lambda role=role: self.processes[role].poll() is not None, f"{role} to exit", patience)
            code = self.processes.pop(role).returncode
            assert code == status, f"{role} exited {code}:\n{self.log(role)}"
        return self

    def log(self, role):
        return (self.folder / f"{role}.log").read_text()

    def await_log(self, role, words):
        wait_until(lambda: words in self.log(role), f"{role} to log {words!r}")

    def await_round(self, number):
        wait_until(lambda: len(self.metrics()) >= number, f"round {number}")

    def metrics(self):
        return read_metrics(self.dir)

    def summary(self):
        return json.loads((self.dir / "summary.json").read_text())

    def model(self):
        return (self.dir / "model.safetensors").read_bytes()

    def weights(self):
        return load_file(self.dir / "model.safetensors")

    def simulate(self, name="undisturbed", settings=None):
        """Runs the same job with virtual trainers, and returns its job_dir."""
        merged = self.settings | {"federation.keys": {}} | (settings or {})
        run("fl_sim", self.recipe, *assignments(merged), "--job-dir", name, cwd=self.folder)
        return self.folder / name

    def assert_undisturbed(self):
        assert [line["round"] for line in self.metrics()] == list(range(1, self.settings["rounds"] + 1))
        assert all(line["dropped"] == [] for line in self.metrics())
        assert self.model() == (self.simulate() / "model.safetensors").read_bytes()

    def edit_recipe(self, role, section, key, value):
        path = self.config / role / "recipe.yaml"
        recipe = yaml.safe_load(path.read_text())
        recipe[section][key] = value
        path.write_text(yaml.safe_dump(recipe))

    def close(self):
        self.kill(*self.processes)
        for holder in self.holders:
            holder.close()
        for log in sorted(self.folder.glob("*.log")):  # pytest shows this if the test failed
            print(f"--- {log.name}\n{log.read_text()[-3000:]}")
