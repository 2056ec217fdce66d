"""Reading what a job shows: its HTTP ports, its report and its event files, each by an outside reader."""

import http.client
import json
import re
from contextlib import closing
from html.parser import HTMLParser
from urllib.parse import urlsplit

import numpy as np
from federation import PATIENCE, wait_until
from prometheus_client.parser import text_string_to_metric_families
from rogue import Rogue
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ACTIVITIES = ["download", "train", "upload", "aggregate", "evaluate", "waiting"]

# Each as it is sent, and as it must be shown. '~' is sent as the byte 0xFF, which is no UTF-8.
ODD_NAME = "<img src=x onerror=alert(1)> \"a\" 'b' \\n é\x1b[2J\n<!--<script>"
ODD_METRICS = ['</script><b id="x">\\', "__proto__", 'a"} 1\nforged{b="', "na~ve\x07", "{{script}}"]
ODD_DEVICE = "<svg onload=alert(2)>\r~&amp;"
ODD_REASON = '</script><script>alert(3)</script>\n2026-01-01 forged: "~\u202e'


def shown(text):
    return re.sub("[\x00-\x1f~]", "?", text).replace("\u202e", "???")


def address_in(log):
    return urlsplit(re.findall(r"(?:dashboard|status) at (http://[^\s;]+)", log)[-1]).netloc


def address_of(job, role="scheduler"):
    job.await_log(role, " at http://")
    return address_in(job.log(role))


def fetch(address, path, method="GET", **headers):
    """The answer, with its content as `body`."""
    with closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        answer.body = answer.read().decode()
        return answer


def fetch_json(address, path):
    answer = fetch(address, path)
    assert answer.status == 200 and answer.headers["Content-Type"] == "application/json"
    return json.loads(answer.body)


def await_data(address, wanted):
    def look():
        answer = fetch(address, "/data.json")
        return answer.status == 200 and wanted(data := json.loads(answer.body)) and data

    return wait_until(look, "the page's data")


def scrape(address):
    """Each sample's value, by its name and its labels' values."""
    answer = fetch(address, "/metrics")
    assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    families = list(text_string_to_metric_families(answer.body))
    assert all(family.type in ("counter", "gauge") and family.documentation for family in families)
    assert len({family.name for family in families}) == len(families)
    samples = [sample for family in families for sample in family.samples]
    values = {(one.name, *one.labels.values()) if one.labels else one.name: one.value for one in samples}
    assert len(values) == len(samples)
    return values


def read_report(job_dir):
    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            self.wanted = ("id", "data") in attributes

        def handle_data(self, data):
            if getattr(self, "wanted", False):
                self.data, self.wanted = json.loads(data), False

    reader = Reader()
    reader.feed((job_dir / "report.html").read_text())
    return reader.data


def series(data, group, name):
    [found] = [one for one in data["history"]["series"] if (one["group"], one["name"]) == (group, name)]
    return found


def trainers(data):
    return [dict(zip(data["trainers"]["fields"], row, strict=True)) for row in data["trainers"]["rows"]]


def read_events(job_dir):
    """Each tag's scalars. TensorBoard's own reader checks the checksums, and is told to hide no repeats."""
    reader = EventAccumulator(
        str(job_dir / "tensorboard"), {"scalars": 0}, purge_orphaned_data=False
    ).Reload()
    return {tag: reader.Scalars(tag) for tag in reader.Tags()["scalars"]}


def assert_events_match(job_dir, lines):
    events = read_events(job_dir)
    for split in ("train", "test"):
        for name in {name for line in lines for name in line.get(split, ())}:
            expected = [(line["round"], line[split][name]) for line in lines if name in line.get(split, ())]
            assert [(one.step, one.value) for one in events[f"{split}/{name}"]] == [
                (number, np.float32(value)) for number, value in expected
            ]
    assert [one.step for one in events["round/seconds"]] == [line["round"] for line in lines]
    times = [one.wall_time for one in events["round/seconds"]]
    assert times == sorted(times)
    return events


def start_odd_job(make_job):
    """Trainer 1 sends odd text in round 1, and fails in round 2, where the job then waits for it."""
    job = make_job({"name": ODD_NAME, "federation.min_per_round": 2}, shards=(40, 40))
    job.start_all_but("trainer1")
    with Rogue(job, 1) as rogue:
        encode = rogue.encode
        odd = [text.encode() for text in (*ODD_METRICS, ODD_DEVICE, ODD_REASON)]

        def encode_broken(**fields):
            message = encode(**fields)
            for text in odd:
                message = message.replace(text, text.replace(b"~", b"\xff"))
            return message

        rogue.encode = encode_broken
        metrics = [{"name": name, "sum": 3 * i, "count": 2} for i, name in enumerate(ODD_METRICS)]
        rogue.report(device=ODD_DEVICE, metrics=metrics)
        rogue.upload(np.zeros(rogue.size))
        rogue.listen(lambda message: message.round == 2)
        rogue.report(leaving=True, failure=ODD_REASON)
        job.await_log("scheduler", "dropped trainer 1")
    job.await_round(1)
    return job
