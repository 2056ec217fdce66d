"""bytes_up and bytes_down, against what passes through a TCP relay in front of the server."""

import socket
import threading

import pytest
import yaml

GREETING, LONG = 64, 2


class Tap:
    """Passes one trainer's connection on, and keeps what went each way."""

    def __init__(self, job, role):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(60)
        self.up, self.down = bytearray(), bytearray()
        path = job.config / role / "recipe.yaml"
        recipe = yaml.safe_load(path.read_text())
        self.port = int(recipe["network"]["servers"][0].split(":")[1])
        recipe["network"]["servers"] = [f"127.0.0.1:{self.listener.getsockname()[1]}"]
        path.write_text(yaml.safe_dump(recipe))
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def serve(self):
        trainer, _ = self.listener.accept()
        with self.listener, trainer, socket.create_connection(("127.0.0.1", self.port)) as server:
            answers = threading.Thread(target=copy, args=(server, trainer, self.down), daemon=True)
            answers.start()
            copy(trainer, server, self.up)
            answers.join()


def copy(source, target, kept):
    try:
        while data := source.recv(1 << 16):
            kept += data
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:  # one end has left
        pass


def message_bytes(stream):
    """All but the handshake, by ZeroMQ's RFCs 23 and 26."""
    at, count = GREETING, 0
    while at < len(stream):
        body = at + (9 if stream[at] & LONG else 2)
        end = body + int.from_bytes(stream[at + 1 : body], "big")
        count += end - at if stream[body : body + 8] == b"\x07MESSAGE" else 0
        at = end
    return count


@pytest.mark.parametrize("encoding", ["none", "topk"])
def test_the_counts_are_the_sockets_to_the_byte(make_job, encoding):
    settings = {
        "network.local_sockets": False,
        "strategy.compression": encoding,
        "federation.peer_timeout": 60,
    }
    job = make_job(settings, recipe="mnist_mlp")
    taps = [Tap(job, role) for role in job.trainers]
    job.start("scheduler", "server0").await_log("scheduler", "server 0 joined")
    lines = job.start(*job.trainers).wait().metrics()
    for tap in taps:
        tap.thread.join()
    assert sum(line["bytes_up"] for line in lines) == sum(message_bytes(tap.up) for tap in taps)
    assert sum(line["bytes_down"] for line in lines) == sum(message_bytes(tap.down) for tap in taps)
