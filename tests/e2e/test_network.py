"""Each role in a network namespace of its own, as on separate hosts."""

import os
import subprocess

import pytest
from federation import wait_until


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


class Hosts:
    """Namespaces on one bridge, which is in a namespace too, apart from the host's own network."""

    def __init__(self):
        self.prefix = f"flurry{os.getpid()}-"
        self.made = []

    def add_namespace(self, name):
        ip("netns", "add", self.prefix + name)
        self.made.append(self.prefix + name)
        return self.made[-1]

    def add_switch(self):
        self.switch = self.add_namespace("switch")
        ip("-n", self.switch, "link", "add", "bridge0", "up", "type", "bridge")

    def add(self, role):
        host, address = self.add_namespace(role), f"10.77.0.{len(self.made)}"
        ip("-n", self.switch, "link", "add", role, "up", "type", "veth", "peer", "eth0", "netns", host)
        ip("-n", host, "address", "add", f"{address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            ip("-n", host, "link", "set", device, "up")
        self.plug(role, True)
        return address

    def plug(self, role, plugged):
        """The host's link stays up either way, so its packets just vanish."""
        ip("-n", self.switch, "link", "set", role, *(["master", "bridge0"] if plugged else ["nomaster"]))

    def start(self, job):
        addresses = {role: self.add(role) for role in job.roles}
        servers = [f"{addresses[role]}:8181" for role in job.servers]
        network = {"scheduler": f"{addresses['scheduler']}:9091", "servers": servers, "local_sockets": False}
        job.generate({f"network.{key}": value for key, value in network.items()})
        for role in job.roles:
            self.start_role(job, role)

    def start_role(self, job, role):
        job.start(role, wrapper=["ip", "netns", "exec", self.prefix + role])


@pytest.fixture
def hosts():
    hosts = Hosts()
    try:
        hosts.add_switch()
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs network namespaces, and so root")
    else:
        yield hosts
    finally:
        for name in hosts.made:
            ip("netns", "delete", name)


def test_partitions_that_heal_change_no_bit(hosts, make_job):
    settings = {
        "rounds": 10**6,
        "federation.servers": 2,
        "federation.peer_timeout": 2,
        "federation.min_per_round": 3,
    }
    job = make_job(settings, recipe="mnist_mlp")
    hosts.start(job)
    for role, noticed in [
        ("trainer1", "waiting for trainer 1"),
        ("server1", "lost server 1"),
        ("scheduler", "lost server 0"),
    ]:
        job.await_round(len(job.metrics()) + 2)
        hosts.plug(role, False)
        job.await_log("scheduler", noticed)
        hosts.plug(role, True)
        job.await_round(len(job.metrics()) + 2)
    job.kill("scheduler")  # to give the job an end
    job.generate({"rounds": len(job.metrics()) + 100})
    hosts.start_role(job, "scheduler")
    job.wait().assert_undisturbed()
    assert "listening on 0.0.0.0:9091" in job.log("scheduler")


def test_the_job_goes_on_without_a_site_that_is_cut_off_until_it_is_back(hosts, make_job):
    job = make_job({"rounds": 10**6, "federation.peer_timeout": 2})
    hosts.start(job)
    job.await_round(2)
    hosts.plug("trainer1", False)
    wait_until(lambda: job.metrics()[-1]["trainers"] == [0, 2], "a round without trainer 1")
    hosts.plug("trainer1", True)
    wait_until(lambda: job.metrics()[-1]["trainers"] == [0, 1, 2], "trainer 1 to rejoin")
