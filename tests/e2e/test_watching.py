"""Each role's HTTP port, the report's data and TensorBoard's file. test_page.py has the page itself."""

import json
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
import watching
from federation import assignments, carries, read_metrics, wait_until
from support import ROOT, program, refused, run
from watching import (
    ACTIVITIES,
    address_in,
    address_of,
    assert_events_match,
    await_data,
    fetch,
    fetch_json,
    read_events,
    read_report,
    scrape,
    series,
    shown,
    trainers,
)

ENDLESS = {"rounds": 10**6, "local.steps": 1, "local.batch_size": 4}
MODEL_BYTES = 7850 * 4


def simulation(digits, settings):
    return ["mnist_softmax", "--job-dir", "job", *assignments({"data.path": str(digits)} | settings)]


@pytest.mark.threads
def test_every_role_is_scraped_and_a_stalled_job_names_whom_it_awaits(make_job):
    job = make_job(ENDLESS | {"federation.min_per_round": 3, "federation.servers": 2}).start()
    job.await_round(3)
    for role in job.roles:
        address = address_of(job, role)
        assert (fetch(address, "/healthz").status, fetch(address, "/healthz").body) == (200, "ok\n")
        assert list(fetch_json(address, "/status")) == ["id", "state", "round"]
        wait_until(lambda address=address: fetch_json(address, "/status")["round"] >= 3, "a fresh status")
        figures = scrape(address)
        assert [key[1:3] for key in figures if key[0] == "flurry_info"] == [("mnist_softmax", role)]
        assert figures["flurry_round"] >= 3 and figures["process_resident_memory_bytes"] > 1 << 20
        least = 1 if role == "scheduler" else MODEL_BYTES
        assert min(figures["flurry_sent_bytes_total"], figures["flurry_received_bytes_total"]) > least
    assert scrape(address_of(job, "trainer1"))["flurry_trainer_samples"] == 200
    assert scrape(address_of(job, "trainer1"))["flurry_work_seconds_total", "train"] > 0
    assert sum(scrape(address_of(job, role))["flurry_server_values"] for role in job.servers) == 7850

    job.processes["trainer2"].terminate()
    job.edit_recipe("scheduler", "federation", "give_up_after", 600)
    job.kill("scheduler")
    job.start("scheduler")
    wait_until(lambda: job.log("scheduler").count("dashboard at") == 2, "the new scheduler")
    job.await_log("scheduler", "resuming after")
    address = address_of(job)
    now = await_data(address, lambda data: data["now"]["awaited"] == "trainer 2")["now"]
    assert now["seconds_left"] is None and 500 < now["gives_up_in"] <= 600
    figures, lines = scrape(address), job.metrics()
    assert figures["flurry_stalled"] == 1 and figures["flurry_rounds_committed"] == len(lines)
    assert figures["flurry_metric", "test", "accuracy"] == lines[-1]["test"]["accuracy"]
    assert figures["flurry_uploaded_bytes_total"] == sum(line["bytes_up"] for line in lines)
    for id in "012":
        assert figures["flurry_trainer_uploaded_bytes_total", id] > len(lines) * MODEL_BYTES
    assert carries(lines[0]["bytes_up"], 3 * MODEL_BYTES, 3)
    assert [figures["flurry_trainer_connected", id] for id in "012"] == [1, 1, 0]
    assert [figures["flurry_trainer_updates_total", id] for id in "012"] == [len(lines)] * 3
    spent = sum(figures["flurry_round_seconds_total", activity] for activity in ACTIVITIES)
    assert spent == pytest.approx(sum(line["seconds"] for line in lines), abs=1e-5 * len(lines))


def test_ports_are_read_only_on_loopback_and_refuse_other_hosts_names(make_job):
    job = make_job().start("scheduler", "server0", "trainer0")
    for role in job.processes:
        address = address_of(job, role)
        assert address.startswith("127.0.0.1:")
        for host in ("localhost", "LOCALHOST:1234", "[::1]:80", "[::1]", address):
            assert fetch(address, "/metrics", Host=host).status == 200
        for host in ("example.org", "127.0.0.1.example.org:80", "localhost.example.org", "", "x" * 900):
            assert fetch(address, "/metrics", Host=host).status == 403
        for method in ("POST", "PUT", "DELETE", "OPTIONS"):
            assert fetch(address, "/metrics", method).status == 405
        assert fetch(address, "/../job.json").status == 404
    page, head = (fetch(address_of(job), "/", method) for method in ("GET", "HEAD"))
    assert (head.status, head.body) == (200, "") and page.body.startswith("<!doctype html>")
    policy = page.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_a_port_that_is_taken_or_needed_moves_and_one_that_is_off_is_closed(make_job):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        taken = f"127.0.0.1:{squatter.getsockname()[1]}"
        job = make_job({"network.dashboard": taken, "network.server_status": taken}).start(
            "scheduler", "server0"
        )
        for role in ("scheduler", "server0"):
            assert fetch(address_of(job, role), "/healthz").status == 200
            assert f"{taken} is taken" in job.log(role)
    job = make_job()
    job.generate({"network.dashboard": job.settings["network.servers"][0], "network.server_status": False})
    job.start("scheduler").await_log("scheduler", "so the dashboard moved")
    job.start("server0").await_log("scheduler", "server 0 joined")
    job.kill("scheduler")
    job.start("scheduler", flags=["--dashboard", "off"])
    wait_until(lambda: job.log("scheduler").count("server 0 joined") == 2, "the new scheduler")
    for process in job.processes.values():
        links = psutil.Process(process.pid).net_connections()
        assert sum(link.status == "LISTEN" for link in links) == 1
    job.start(*job.trainers).wait()
    assert read_report(job.dir)["now"]["status"] == "finished"
    refused("fl_scheduler", "--dashboard", "8090", words=["--dashboard", "HOST:PORT"], cwd=job.folder)
    refused("fl_jobgen", "lenet", "--set", "network.dashboard=on", words=["HOST:PORT or off"], cwd=job.folder)


@pytest.mark.parametrize("flags", [[], ["--processes"]])
def test_fl_sim_logs_its_page_unless_the_recipe_turns_it_off(tmp_path, digits, flags):
    arguments = simulation(digits, {"rounds": 1})
    assert address_in(run("fl_sim", *arguments, *flags, cwd=tmp_path).stderr) != "127.0.0.1:8090"
    (tmp_path / "quiet.yaml").write_text("model: {name: mnist_softmax}\nnetwork: {dashboard: off}\n")
    said = run("fl_sim", "quiet.yaml", *arguments[1:], "--fresh", *flags, cwd=tmp_path).stderr
    assert "dashboard" not in said
    for folder in ("job", "job.old-1"):
        assert_events_match(tmp_path / folder, read_metrics(tmp_path / folder))
        assert read_report(tmp_path / folder)["history"]["rounds"] == 1


def test_healthz_fails_while_the_loop_is_stuck_on_a_full_log(tmp_path, digits):
    command = [program("fl_sim"), *simulation(digits, ENDLESS)]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, pipesize=4096) as process:
        try:
            address = address_in(next(line for line in process.stderr if "dashboard at" in line))
            wait_until(
                lambda: time.sleep(0.2) or fetch(address, "/healthz").status == 503, "/healthz to fail"
            )
            assert scrape(address)["flurry_event_loop_lag_seconds"] >= 5
            wait_until(
                lambda: process.stderr.read(4096) and fetch(address, "/healthz").status == 200, "health"
            )
        finally:
            process.kill()


@pytest.mark.threads
def test_readers_that_stall_or_swarm_hold_up_no_round_and_no_exit(make_job):
    job = make_job(ENDLESS).start()
    address = address_of(job)
    host, port = address.split(":")
    with ExitStack() as stack:
        for request in [
            b"",
            b"GET / HTTP/1.1\r\nHo",
            b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500,
        ] * 20:
            reader = stack.enter_context(socket.create_connection((host, port)))
            reader.sendall(request)
        with ThreadPoolExecutor(8) as pool:
            paths = ["/", "/data.json", "/metrics", "/healthz"] * 25
            assert set(pool.map(lambda path: fetch(address, path).status, paths)) == {200}
        job.await_round(len(job.metrics()) + 20)
        job.processes["scheduler"].send_signal(signal.SIGINT)
        job.wait("scheduler", status=1, patience=8)  # a stalled reader has 10 s
    now = read_report(job.dir)["now"]
    assert now["status"] == "stopped" and "Ctrl-C" in now["message"]


def test_after_crashes_each_round_is_shown_once(make_job):
    job = make_job(ENDLESS | {"evaluate.every": 2}).start()
    for role in ("scheduler", "server0", "scheduler"):
        job.await_round(len(job.metrics()) + 5)
        job.kill(role)
        [path] = (job.dir / "tensorboard").iterdir()
        if role == "scheduler":
            path.write_bytes(path.read_bytes()[:-7])
        job.start(role)
    job.await_round(len(job.metrics()) + 5)
    job.kill(*job.roles)
    job.generate({"rounds": len(job.metrics()) + 20})
    job.start().wait()
    lines, data = job.metrics(), read_report(job.dir)
    events = assert_events_match(job.dir, lines)
    assert abs(events["round/seconds"][0].wall_time - time.time()) < 600
    for i, line in enumerate(lines):
        parts = [events[f"seconds/{activity}"][i].value for activity in ACTIVITIES]
        assert min(parts) >= 0 and sum(parts) == pytest.approx(line["seconds"], abs=2e-5)
    assert data["history"]["rounds"] == len(lines)
    assert series(data, "train", "loss")["total"] == pytest.approx(sum(one["train"]["loss"] for one in lines))
    for row in trainers(data):
        assert row["updates"] == sum(row["id"] in line["trainers"] for line in lines)
        assert row["up"] >= row["updates"] * MODEL_BYTES and row["speed"] > 0 and row["state"] == "done"


def test_rounds_that_a_bad_checkpoint_takes_back_are_not_shown_twice(tmp_path, digits):
    for rounds in (2, 3):
        run("fl_sim", *simulation(digits, {"rounds": rounds}), cwd=tmp_path)
    max((tmp_path / "job/state/server0").glob("*.checkpoint")).write_bytes(b"rot")
    assert "falling back" in run("fl_sim", *simulation(digits, {"rounds": 5}), cwd=tmp_path).stderr
    lines, data = read_metrics(tmp_path / "job"), read_report(tmp_path / "job")
    assert_events_match(tmp_path / "job", lines)
    assert series(data, "round", "seconds")["means"] == pytest.approx([one["seconds"] for one in lines], 1e-5)


def test_trainers_figures_add_up_to_the_rounds_across_a_resume(tmp_path, digits):
    for rounds in (3, 7):
        settings = {"rounds": rounds, "federation.trainers": 10, "federation.per_round": 3}
        run("fl_sim", *simulation(digits, settings), cwd=tmp_path)
    lines, rows = read_metrics(tmp_path / "job"), trainers(read_report(tmp_path / "job"))
    for way in ("up", "down"):
        assert sum(row[way] for row in rows) == sum(line[f"bytes_{way}"] for line in lines)
    assert sum(row["score"] for row in rows) / 10 == pytest.approx(lines[-1]["test"]["accuracy"], 1e-4)
    last = [rows[id] for id in lines[-1]["trainers"]]
    assert sum(row["loss"] for row in last) / 3 == pytest.approx(lines[-1]["train"]["loss"], 1e-4)
    assert [row["speed"] * row["seconds"] for row in last] == pytest.approx([40] * 3, 1e-3)


def test_a_stored_journal_without_timings_gives_its_whole_history(tmp_path):
    shutil.copytree(ROOT / "tests/formats/1", tmp_path, dirs_exist_ok=True)
    run("fl_sim", "job/recipe.yaml", "--set", "rounds=3", cwd=tmp_path)
    events = assert_events_match(tmp_path / "job", read_metrics(tmp_path / "job"))
    assert [one.step for one in events["seconds/train"]] == [3]
    assert [row["updates"] for row in trainers(read_report(tmp_path / "job"))] == [3, 3]


def test_a_job_that_fails_has_a_report(tmp_path, digits):
    run("fl_sim", *simulation(digits, {"local.lr": 1e30}), status=1, cwd=tmp_path)
    data = read_report(tmp_path / "job")
    assert data["now"]["status"] == "failed"
    assert data["now"]["message"] == json.loads((tmp_path / "job/summary.json").read_text())["message"]
    assert all("update" in row["reason"] for row in trainers(data))


def test_what_cannot_be_written_for_watchers_does_not_fail_the_job(tmp_path, digits):
    (tmp_path / "job/report.html").mkdir(parents=True)
    (tmp_path / "job/tensorboard").write_text("mine")
    said = run("fl_sim", *simulation(digits, {"rounds": 3}), cwd=tmp_path).stderr
    assert said.count("warning: TensorBoard") == said.count("warning: there is no report") == 1
    assert (tmp_path / "job/tensorboard").read_text() == "mine"


def test_odd_text_stays_text_in_the_metrics_the_events_and_the_log(make_job):
    job = watching.start_odd_job(make_job)
    await_data(address_of(job), lambda data: data["history"]["rounds"] == 1)
    figures, events = scrape(address_of(job)), read_events(job.dir)
    assert [key[1] for key in figures if key[0] == "flurry_info"] == [shown(watching.ODD_NAME)]
    for i, name in enumerate(watching.ODD_METRICS):
        assert figures["flurry_metric", "train", shown(name)] == 1.5 * i
        assert [one.value for one in events[f"train/{shown(name)}"]] == [1.5 * i]
    log = job.log("scheduler")
    assert shown(watching.ODD_REASON) in log
    assert all(" scheduler: " in line and line.isprintable() for line in log.splitlines())


def test_an_odd_name_stays_text_in_what_the_programs_print(tmp_path, digits):
    settings = assignments({"name": watching.ODD_NAME, "rounds": 1, "data.path": str(digits)})
    for tool in ("fl_jobgen", "fl_sim"):
        result = run(tool, "mnist_softmax", *settings, cwd=tmp_path)
        assert shown(watching.ODD_NAME) in result.stdout
        assert "\x1b" not in result.stdout + result.stderr
