"""Stands in the links of a job's own trainers, with the job's own keys, to see and hold back messages."""

import json
import threading

import yaml
import zmq
from federation import reserve_port
from rogue import message_class
from support import ROOT

KEYS, DEAL, MASK, SIGN, RELEASE = range(1, 6)


class Relay:
    """`passes(trainer, message, frames)` hears both directions, on another thread.

    It may change the message, or return False to lose it. The job needs network.local_sockets off,
    and must not be generated again.
    """

    def __init__(self, job, passes=lambda *_: True):
        self.job, self.passes = job, passes
        self.context = zmq.Context()
        self.context.linger = 0
        self.fronts, self.backs, self.names = {}, {}, {}
        self.message = message_class(ROOT / "proto")
        self.failure, self.closing = None, False
        for trainer, role in enumerate(job.trainers):
            path = job.config / role / "recipe.yaml"
            recipe = yaml.safe_load(path.read_text())
            network = recipe["network"]
            network["scheduler"] = self.link(trainer, "scheduler", network["scheduler"])
            network["servers"] = [
                self.link(trainer, *pair) for pair in zip(job.servers, network["servers"], strict=True)
            ]
            path.write_text(yaml.safe_dump(recipe))
        self.thread = threading.Thread(target=self.run)
        self.thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing = True
        self.thread.join()
        self.context.destroy()
        if self.failure:
            raise self.failure

    def secret(self, role):
        return bytes.fromhex(
            json.loads((self.job.config / role / "secret.key").read_text())["secret"]["curve"]
        )

    def link(self, trainer, peer, address):
        role = f"trainer{trainer}"
        roster = json.loads((self.job.config / role / "role.json").read_text())["roster"]
        front, back = self.context.socket(zmq.ROUTER), self.context.socket(zmq.DEALER)
        front.curve_server, front.curve_secretkey = True, self.secret(peer)
        front.router_handover = True
        with reserve_port() as holder:
            listening = f"127.0.0.1:{holder.getsockname()[1]}"
            front.bind(f"tcp://{listening}")
        back.curve_serverkey = bytes.fromhex(roster[peer]["curve"])
        back.curve_publickey, back.curve_secretkey = bytes.fromhex(roster[role]["curve"]), self.secret(role)
        back.connect(f"tcp://{address}")
        self.fronts[front], self.backs[back] = (trainer, back), (trainer, front)
        return listening

    def admits(self, trainer, frames):
        message = self.message.FromString(frames[0])
        verdict = self.passes(trainer, message, frames[1:])
        frames[0] = message.SerializeToString()
        return verdict is not False

    def forward(self, socket):
        frames = socket.recv_multipart()
        if socket in self.fronts:
            trainer, back = self.fronts[socket]
            self.names[socket] = frames.pop(0)
            if self.admits(trainer, frames) and back.poll(0, zmq.POLLOUT):
                back.send_multipart(frames)
        else:
            trainer, front = self.backs[socket]
            if self.admits(trainer, frames) and front in self.names:
                front.send_multipart([self.names[front], *frames])

    def run(self):
        poller = zmq.Poller()
        for socket in self.fronts | self.backs:
            poller.register(socket, zmq.POLLIN)
        try:
            while not self.closing:
                for socket, _ in poller.poll(20):
                    self.forward(socket)
        except Exception as error:
            self.failure = error
