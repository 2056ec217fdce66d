"""The page in headless Chromium, live and saved. With FL_SCREENSHOTS set to a folder, pictures go there."""

import os
import shutil
from pathlib import Path

import pytest
import watching
from browser import Browser
from federation import assignments, read_metrics, wait_until
from rogue import Rogue
from support import run, sanitized, write_digits
from watching import address_of, read_report, shown


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    executable = shutil.which("chromium")
    if not executable:
        pytest.skip("needs Chromium, which scripts/install.sh test installs on Debian")
    one = Browser(executable, tmp_path_factory.mktemp("profile"))
    yield one
    one.close()


def assert_clean(browser, origin, picture):
    """No console error, no request elsewhere, nothing past the window's edge and no broken number."""
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
    words = browser.evaluate("document.body.innerText")
    assert not any(word in words for word in ("NaN", "undefined", "Infinity", "null", "false", "[object"))
    assert browser.problems == []
    assert browser.requests and all(url.startswith((origin, "data:")) for url in browser.requests)
    if folder := os.environ.get("FL_SCREENSHOTS"):
        browser.screenshot(Path(folder) / f"{picture}.png")


def open_report(browser, job_dir, **looks):
    url = (job_dir / "report.html").as_uri()
    browser.open(url, **looks)
    return url


def simulate(folder, settings, status=0, **data):
    settings = {"data.path": str(write_digits(folder / "digits", **data))} | settings
    run("fl_sim", "mnist_softmax", "--job-dir", "job", *assignments(settings), cwd=folder, status=status)
    return folder / "job"


def test_a_live_page_follows_a_job_through_a_stall_and_a_crash_to_its_end(browser, make_job):
    job = make_job({"rounds": 10**6, "local.steps": 1, "federation.peer_timeout": 3})
    job.generate({"network.dashboard": job.new_address()})
    url = f"http://{address_of(job.start_all_but('trainer2'))}/"
    browser.open(url)
    browser.await_text("#banner", "Waiting for trainer 2. The job goes on regardless in")
    assert [row["State"] for row in browser.table("#trainers")] == ["idle", "idle", "absent"]
    assert_clean(browser, url, "joining")

    job.start("trainer2").await_round(3)
    job.freeze("trainer2")
    browser.await_text("#drops", "silent for 3 s")
    browser.await_text("#status", "Running")
    assert browser.table("#trainers")[2]["State"].startswith("lost")
    assert "Time left" in browser.text("#tiles") and "not known" not in browser.text("#tiles")
    assert_clean(browser, url, "running")

    job.kill(*job.roles)
    browser.await_text("#status", "Disconnected")
    assert all(problem["entry"]["source"] == "network" for problem in browser.problems)
    rounds = len(job.metrics()) + 100
    job.generate({"rounds": rounds})
    job.start("scheduler")
    browser.await_text("#banner", "Waiting for server 0")
    browser.problems.clear()
    job.start_all_but("scheduler").wait()
    browser.await_text("#status", "Finished")
    assert browser.text("#round") == f"{rounds:,} of {rounds:,} rounds" and browser.text("#banner") == ""
    assert_clean(browser, url, "finished")


def test_a_report_shows_the_figures_of_metrics_jsonl_in_either_theme_and_a_narrow_window(browser, tmp_path):
    job_dir = simulate(tmp_path, {"rounds": 12, "evaluate.every": 3, "local.lr": 0.3})
    lines = read_metrics(job_dir)
    url = open_report(browser, job_dir)
    assert browser.texts("#curves h3") == ["loss", "accuracy"]
    accuracy, loss = map(float, browser.texts("#tiles .value")[:2])
    assert [accuracy, loss] == pytest.approx([lines[-1]["test"][name] for name in ("accuracy", "loss")], 1e-3)
    for scale in ("linear", "log"):
        for across, line in ((0.01, lines[0]), (0.99, lines[-1])):
            browser.point_at("#curves .card:first-child .chart", across=across)
            title, *values = browser.texts(".tip b")
            assert title == f"Round {line['round']}"
            expected = [line[split]["loss"] for split in ("train", "test") if split in line]
            assert list(map(float, values)) == pytest.approx(expected, 1e-3)
        assert_clean(browser, url, scale)
        browser.click("#curves .card:first-child button")

    def brightness():
        return int(browser.each("body", "getComputedStyle(one).backgroundColor.match(/\\d+/)[0]")[0])

    assert brightness() > 200
    open_report(browser, job_dir, width=340, theme="dark")
    browser.point_at("#time-chart", across=0.99)
    assert browser.texts(".tip b")[0] == "Round 12" and brightness() < 50
    assert_clean(browser, url, "narrow")
    browser.click("#theme")
    assert brightness() > 200
    browser.evaluate("localStorage.clear()")


def test_a_job_that_failed_in_its_first_round_says_why(browser, tmp_path):
    url = open_report(browser, simulate(tmp_path, {"local.lr": 1e30}, status=1))
    assert browser.text("#status") == "Failed" and "diverged in round 1" in browser.text("#banner")
    assert [row["Trainer"] for row in browser.table("#drops")] == list("0123")
    assert browser.texts("#states button") == ["all 4", "idle 4"]
    assert browser.problems == [] and browser.requests == [url]


def test_1000_trainers_and_10000_rounds_stay_small_and_can_be_sorted_and_filtered(browser, tmp_path):
    rounds = 1100 if sanitized() else 10000
    settings = {"rounds": rounds, "federation.trainers": 1000, "federation.per_round": 1, "local.lr": 0.01}
    job_dir = simulate(tmp_path, settings | {"evaluate.every": rounds // 5}, train=2000, test=1000)
    lines = read_metrics(job_dir)
    assert (job_dir / "report.html").stat().st_size < 400_000
    url = open_report(browser, job_dir)
    assert browser.evaluate("document.querySelectorAll('*').length") < 1200
    width = read_report(job_dir)["history"]["width"]
    browser.point_at("#curves .card:first-child .chart", across=0.01)
    title, value = browser.texts(".tip b")
    first = [line["train"]["loss"] for line in lines[:width]]
    assert title == f"Mean of rounds 1\N{EN DASH}{width}"
    assert float(value.split()[0]) == pytest.approx(sum(first) / width, 1e-3)
    assert_clean(browser, url, "large")

    def ids():
        return [int(row["Id"]) for row in browser.table("#trainers")]

    browser.click("#trainers button", "Next")
    assert ids() == list(range(20, 40))
    browser.click("#trainers th button", "Updates")
    updates = [0] * 1000
    for line in lines:
        updates[line["trainers"][0]] += 1
    assert ids() == sorted(range(1000), key=lambda id: -updates[id])[:20]
    browser.type("#search", "990-2000")
    assert sorted(ids()) == list(range(990, 1000))
    browser.type("#search", "no such device")
    assert ids() == [] and "No trainer matches" in browser.text("#trainers")


def test_a_million_trainers_make_no_larger_a_page(browser, tmp_path):
    settings = {"rounds": 1, "federation.trainers": 10**6, "evaluate.every": 0}
    job_dir = simulate(tmp_path, settings, train=3000)
    assert (job_dir / "report.html").stat().st_size < 400_000
    listed = {row["id"] for row in watching.trainers(read_report(job_dir))}
    assert len(listed) == 2000 and listed < set(read_metrics(job_dir)[-1]["trainers"])
    url = open_report(browser, job_dir)
    assert "all 1,000,000" in browser.text("#states") and "2,000 trainers last" in browser.text("#trainers")
    assert_clean(browser, url, "million")


def test_the_drops_say_why_a_trainer_went_between_tasks(browser, make_job):
    job = make_job(
        {"rounds": 2, "federation.min_per_round": 1, "federation.join_timeout": 1}, shards=(40, 40)
    )
    job.start("scheduler")
    with Rogue(job, 1) as rogue:
        rogue.listen(lambda message: True)
        rogue.report(leaving=True, failure="stopped by Ctrl-C")
        job.await_log("scheduler", "lost trainer 1")
    job.start("server0", "trainer0").wait()
    open_report(browser, job.dir)
    [row] = browser.table("#drops")
    assert row["Reason"] == "not connected (last problem: it failed: stopped by Ctrl-C)"


def test_odd_text_stays_text_live_and_saved(browser, make_job):
    job = watching.start_odd_job(make_job)

    def check(url, picture):
        wait_until(lambda: len(browser.texts("#curves h3")) > 0, "the curves")
        browser.await_text("#trainers", "it failed")
        assert browser.text("h1") == shown(watching.ODD_NAME) and shown(
            watching.ODD_NAME
        ) in browser.evaluate("document.title")
        assert browser.texts("#curves h3") == ["loss", "accuracy", *map(shown, watching.ODD_METRICS)]
        assert browser.evaluate("document.querySelectorAll('script, img, #x, [onload]').length") == 2
        browser.click("#states button", "lost")
        [row] = browser.table("#trainers")
        assert (
            row["Device"] == shown(watching.ODD_DEVICE) and shown(watching.ODD_REASON) in row["Last problem"]
        )
        assert_clean(browser, url, picture)

    url = f"http://{address_of(job)}/"
    browser.open(url)
    check(url, "odd")
    job.processes["scheduler"].terminate()
    browser.await_text("#status", "Stopped")
    job.wait("scheduler", status=1)
    check(open_report(browser, job.dir, width=400), "odd-saved")


@pytest.mark.parametrize(
    "values",
    [
        [0, 0],
        [5],
        [-3, 3],
        [1e-320, 0],
        [1.7e308, -1.7e308],
        [1e-200, 1e200],
        [1, 1 + 1e-12],
        [1e9, 1e9 + 1e4],
    ],
)
def test_any_finite_values_give_a_chart(browser, tmp_path_factory, values):
    folder = tmp_path_factory.getbasetemp() / "any-values"
    url = open_report(browser, folder / "job" if folder.exists() else simulate(folder, {"rounds": 1}))
    marks = {name: {"value": pick(values)} for name, pick in (("least", min), ("most", max), ("last", max))}
    line = {"label": "train", "tone": "blue", "series": marks | {"means": values}}
    card = "metricCards.get('loss')"
    for log in ("false", "true"):
        browser.evaluate(f"{card}.log = {log}, {card}.show({{rounds: {len(values)}, width: 1}}, [{line}])")
        labels = browser.texts("#curves .card:first-child text[text-anchor=end]")
        assert 2 <= len(set(labels)) == len(labels) <= 8
        assert_clean(browser, url, "values")


@pytest.mark.parametrize("level", ["sample", "trainer"])
def test_a_private_job_shows_what_it_has_spent(browser, tmp_path, digits, level):
    settings = {"data.path": str(digits), "rounds": 4, "privacy.dp": {"level": level, "epsilon": 3}}
    run("fl_sim", "mnist_softmax", *assignments(settings), "--job-dir", tmp_path / "job")
    url = open_report(browser, tmp_path / "job")
    spent = f"{read_metrics(tmp_path / 'job')[-1]['epsilon']:.3f}"
    assert spent in browser.text("#tiles") and "of 3, at delta 1e-5" in browser.text("#tiles")
    assert browser.texts("#curves h3") == ["epsilon spent"] and spent in browser.text("#trainers")
    assert ("Updates" in browser.text("main")) == (level == "sample")
    assert_clean(browser, url, f"private-{level}")


def test_a_report_says_why_the_job_stopped_and_which_model_is_best(browser, tmp_path):
    settings = {"rounds": 200, "data.validation": 0.2, "stop": {"metric": "loss", "target": 0.2}}
    job_dir = simulate(tmp_path, settings | {"federation.per_round": 3, "federation.over_select": 1})
    url = open_report(browser, job_dir)
    rounds = len(read_metrics(job_dir))
    assert "validation loss has reached stop.target (0.2)" in browser.text("#banner")
    assert f"Round {rounds}" in browser.text("#tiles") and "by validation loss" in browser.text("#tiles")
    assert "validation" in browser.text("#curves") and "passed over" in browser.text("#cohort-legend")
    assert_clean(browser, url, "stopped-by-rule")
