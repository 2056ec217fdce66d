"""A trainer written apart from ours, which sends whatever a test tells it to.

It speaks from the stored schema of protocol 1, so these tests also show that the protocol still holds.
"""

import functools
import json
import subprocess
import tempfile
import time

import numpy as np
import zmq
from federation import PATIENCE
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from support import ROOT

CHUNK = 64 * 4096
COUNTER_BASE = 1 << 20
TRAIN, FINISH = 1, 3


def shared_places(tensors):
    """Each shared tensor's slice of the vector that travels, by docs/design.md, and that vector's size."""

    def is_variance(tensor):
        return tensor["kind"] == "statistic" and tensor["name"].endswith("running_var")

    places, size = {}, 0
    for kind, width in (("parameter", 1), ("statistic", 1), ("counter", 2)):
        for tensor in sorted((tensor for tensor in tensors if tensor["kind"] == kind), key=is_variance):
            begin = size + size % width
            size = begin + width * int(np.prod(tensor["shape"]))
            places[tensor["name"]] = slice(begin, size)
    return places, size


@functools.cache
def message_class(folder=ROOT / "tests/formats/1"):
    with tempfile.NamedTemporaryFile() as out:
        command = ["protoc", f"--descriptor_set_out={out.name}", "wire.proto"]
        subprocess.run(command, check=True, cwd=folder)
        schema = descriptor_pb2.FileDescriptorSet.FromString(out.read())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema.file[0])
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("fl.Message"))


def dealer():
    socket = zmq.Context.instance().socket(zmq.DEALER)
    socket.linger = 500
    return socket


class Rogue:
    """For a job with one server."""

    def __init__(self, job, trainer, samples=100):
        folder = job.config / f"trainer{trainer}"
        self.role = json.loads((folder / "role.json").read_text())
        self.secret = bytes.fromhex(json.loads((folder / "secret.key").read_text())["secret"]["curve"])
        self.places, self.size = shared_places(self.role["tensors"])
        self.state = {"id": trainer, "servers": 1, "samples": samples, "heartbeat": True}
        self.envelope = {"protocol": 1, "job": bytes.fromhex(self.role["job"]), "incarnation": time.time_ns()}
        self.sequence = 0
        self.scheduler = self.dial("scheduler", job.settings["network.scheduler"])
        self.server = self.dial("server0", job.settings["network.servers"][0])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.scheduler.close()
        self.server.close()

    def dial(self, peer, address):
        socket = dealer()
        socket.curve_serverkey = bytes.fromhex(self.role["roster"][peer]["curve"])
        socket.curve_publickey = bytes.fromhex(self.role["roster"][self.role["role"]]["curve"])
        socket.curve_secretkey = self.secret
        socket.connect(f"tcp://{address}")
        return socket

    def encode(self, **fields):
        self.sequence += 1
        return message_class()(**(self.envelope | {"sequence": self.sequence} | fields)).SerializeToString()

    def report(self, **changes):
        self.state |= changes
        self.scheduler.send(self.encode(trainer_report=self.state))

    def listen(self, wanted):
        """Sends heartbeats until a message from the scheduler is as wanted."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            self.report()
            pause = time.monotonic() + 0.05
            while self.scheduler.poll(max(pause - time.monotonic(), 0) * 1000):
                message = message_class().FromString(self.scheduler.recv())
                if wanted(message):
                    return message
        raise AssertionError("the scheduler never sent what was awaited")

    def refusal(self):
        return self.listen(lambda message: message.HasField("refusal")).refusal.reason

    def train(self, **claims):
        """Says that it has trained, without even downloading."""
        order = self.listen(lambda message: message.trainer_order.task == TRAIN).trainer_order
        held = {"held_generation": order.terms.generation, "held_round": order.model_round}
        self.report(done=order.assignment, **held, **claims)

    def await_credit(self):
        self.order = self.listen(lambda message: message.trainer_order.upload_credit).trainer_order

    def push(self, values, index=0, model_round=None, credit=None):
        chunk = {
            "credit": credit or self.order.upload_credit,
            "generation": self.order.terms.generation,
            "index": index,
        }
        header = self.encode(round=self.order.model_round if model_round is None else model_round, push=chunk)
        self.server.send_multipart([header, np.asarray(values, np.float32).tobytes()])

    def upload(self, delta):
        self.train()
        self.await_credit()
        for index, start in enumerate(range(0, len(delta), CHUNK)):
            self.push(delta[start : start + CHUNK], index)

    def encode_changes(self, changes):
        """An update from each shared tensor's change, in which a counter's are integers."""
        delta = np.zeros(self.size, np.float32)
        for name, place in self.places.items():
            change = np.ravel(changes[name])
            whole = change.dtype.kind == "i"
            delta[place] = np.stack(np.divmod(change, COUNTER_BASE)[::-1], 1).ravel() if whole else change
        return delta

    def leave_at_the_end(self):
        self.listen(lambda message: message.trainer_order.task == FINISH or message.trainer_order.terms.leave)
        self.report(leaving=True)
