"""The sessions format, the vocabulary, and fl_data on click logs."""

import gzip
import random
import re
from datetime import timedelta, timezone

import pytest
from clicks import (
    click_rows,
    iso,
    lines_text,
    make_sessions,
    read_shard,
    real_log,
    sessions_of,
    table_text,
    write,
)
from support import refused, run, run_json, snapshot

SESSIONS = make_sessions(40, items=15)
ROWS = click_rows(SESSIONS)
SHUFFLED = random.Random(1).sample(ROWS, len(ROWS))
CLEAN = table_text(ROWS)
RECSYS = [(session, iso(time), item, 0) for session, item, time in ROWS]


def timed(spell, separator=","):
    """Shuffled, so that the times alone can restore the order."""
    return table_text(((session, item, spell(time)) for session, item, time in SHUFFLED), separator=separator)


def in_some_zone(time):
    return iso(time, timezone(timedelta(minutes=30 * (int(time) % 21 - 10))))


SPELLINGS = {
    "tabs": CLEAN,
    "commas": table_text(ROWS, separator=","),
    "bars": table_text(ROWS, separator="|"),
    "runs of spaces": table_text(ROWS, separator="   "),
    "padded and quoted": table_text([[f' "{cell}" ' for cell in row] for row in ROWS], separator=","),
    "gzip": gzip.compress(CLEAN.encode()),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "no last line break": CLEAN.rstrip(),
    "title and empty rows": "Clicks by session and item\n\n" + CLEAN.replace("\n1007", "\n\t\t\n\n1007"),
    "joined files": table_text(ROWS[:50]) + table_text(ROWS[50:]),
    "other names and order": table_text(
        [("a shoe", time, item, 7, session) for session, item, time in SHUFFLED],
        ("Item", "event_time", "Product ID", "user_id", "visit-key"),
        ";",
    ),
    "unknown names": table_text(ROWS, ("Sitzung", "Artikel", "Zeit")),
    "a cell of two lines": table_text(
        [(*row, '"5"" nail,\nsteel"') for row in ROWS], ("sid", "iid", "ts", "title"), ","
    ),
    "no times": table_text([row[:2] for row in ROWS], ("session", "item")),
    "milliseconds": timed(lambda time: round(time * 1000)),
    "nanoseconds, one apart": timed(lambda time: 1396860000 * 10**9 + round((time - 1396860000) * 4)),
    "a counter": timed(lambda time: round((time - 1396860000) * 4)),
    "decimal commas": timed(lambda time: str(time).replace(".", ","), ";"),
    "ISO times in many zones": timed(in_some_zone),
    "a space before the clock": timed(lambda time: iso(time).replace("T", " ")[:-1]),
    "date and clock apart": table_text(
        [(session, item, *iso(time).split("T")) for session, item, time in SHUFFLED],
        ("session", "item", "date", "hour"),
    ),
    "RecSys 2015": table_text(RECSYS, None, ","),
    "RecSys 2015, shuffled": table_text(random.Random(2).sample(RECSYS, len(RECSYS)), None, ","),
    "no header, but a title": "sep=,\nClicks of April\n" + table_text(RECSYS, None, ","),
    "no header": table_text(SHUFFLED, None),
    "no header, item first": table_text([row[::-1] for row in ROWS], None, " "),
    "a session a line": lines_text(SESSIONS),
    "lines with commas": lines_text(SESSIONS, ", "),
    "lines from a spreadsheet": lines_text(
        [session + [""] * (30 - len(session)) for session in SESSIONS], ";"
    ),
    "lines as lists": "".join(f"[{', '.join(session)}]\n" for session in SESSIONS),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_log_gives_the_same_sessions(tmp_path, spelling):
    assert sessions_of(write(tmp_path / "log.dat", SPELLINGS[spelling])) == SESSIONS


def test_ids_are_text_and_survive_a_split(tmp_path):
    ids = ["007", "7", "red hat", 'say "hi"', "a,b", "# 1", "靴", "🥾", "null:", "[x]", "1396860669"]
    rows = [("visit é", '"' + item.replace('"', '""') + '"', place) for place, item in enumerate(ids)]
    log = write(tmp_path / "log.csv", table_text(rows, separator=","))
    assert sessions_of(log) == [ids]
    report = run_json("fl_data", "inspect", tmp_path / "log.csv.split")
    assert report["items"] == len(ids)
    assert report["shards"][0]["train"]["unknown_clicks"] == 0
    assert sessions_of(tmp_path / "log.csv.split" / "0") == [ids]


def test_sessions_of_one_length_are_not_taken_for_a_table(tmp_path):
    sessions = [[str(1400000000 + (7 * row + place) % 50) for place in range(3)] for row in range(30)]
    assert sessions_of(write(tmp_path / "log.txt", lines_text(sessions))) == sessions


def test_clicks_at_one_time_keep_the_order_of_their_rows(tmp_path):
    rows = [(1, item, "2014-04-07") for item in "cab"] + [(1, "d", "2014-04-06")]
    assert sessions_of(write(tmp_path / "log.tsv", table_text(rows))) == [list("dcab")]


COUNTERS = [(session, item, place) for place, (session, item, _) in enumerate(ROWS)]
AMBIGUOUS = {
    "no header and no times": (table_text(COUNTERS, None), "session=1,item=2,time=3"),
    "spaces, no header and no times": (table_text(COUNTERS, None, " "), "session=1,item=2,time=3"),
    "meaningless names": (table_text(COUNTERS, ("a", "b", "c")), "session=a,item=b,time=c"),
    "two items": (
        table_text([(*row, 5) for row in ROWS], ("session", "product_id", "time", "item_id")),
        "item=Product Id",
    ),
    "a spare column": (
        table_text([(*row, place % 3) for place, row in enumerate(ROWS)], None),
        "session=1,item=2",
    ),
    "two times": (
        table_text([(*row, 3e9 - row[2]) for row in ROWS], ("session", "item", "seen", "sent")),
        "time=seen",
    ),
    "perhaps a time": (
        table_text([(*row[:2], -row[2]) for row in COUNTERS], ("session", "item", "price")),
        "time=none",
    ),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_ambiguous_columns_are_refused_until_they_are_named(tmp_path, case):
    text, columns = AMBIGUOUS[case]
    log = write(tmp_path / "log.tsv", text)
    refused("fl_data", "inspect", log, words=[f"{log}:1", "ambiguous", "data.columns", "--columns"])
    assert sessions_of(log, "--columns", columns) == SESSIONS


def test_lines_that_look_like_a_table_can_be_declared_lines(tmp_path):
    sessions = [session[:2] for session in SESSIONS]
    log = write(tmp_path / "log.csv", lines_text(sessions, ","))
    refused("fl_data", "inspect", log, words=["ambiguous", "--layout"])
    assert sessions_of(log, "--layout", "lines") == sessions


def test_a_named_column_must_exist(tmp_path):
    log = write(tmp_path / "log.tsv", CLEAN)
    refused("fl_data", "inspect", log, "--columns", "item=sku", words=["'sku'", "2 'ItemId'"])
    refused("fl_data", "inspect", log, "--columns", "item=4", words=["'4'", "not there"])
    refused("fl_data", "inspect", log, "--columns", "itme=2", words=["itme", "session, item and time"])


@pytest.mark.parametrize("line", [3, 90])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("row", "words"),
    [
        (b"7,2014-04-07T10:51:09Z,2145", "3 cells"),
        (b"7,2014-04-07T10:51:09Z,21,45,0", "5 cells"),
        (b"7,2014-02-30T10:51:09Z,2145,0", "2014-02-30"),
        (b"7,04/07/2014 10:51,2145,0", "04/07/2014"),
        (b"7,,2145,0", "time is missing"),
        (b"NULL,2014-04-07T10:51:09Z,2145,0", "session is missing"),
        (b"7,2014-04-07T10:51:09Z,2.14537E+08,0", "rounded to 2.14537E+08"),
        (b"7,2014-04-07T10:51:09Z,,0", "item is missing"),
        (b"7,2014-04-07T10:51:09Z,caf\xe9,0", "UTF-8"),
        (b"7,2014-04-07T10:51:09Z," + b"9" * 256 + b",0", "255"),
        (b'7,2014-04-07T10:51:09Z,2145,"0', "quote"),
        (b"7,2014-04-07T10:51:09Z,21\x0045,0", "zero byte"),
    ],
)
def test_a_malformed_row_gets_its_file_and_line(tmp_path, row, words, header, line):
    lines = table_text(RECSYS, header and ("session", "time", "item", "kind"), ",").encode().splitlines()
    lines.insert(line - 1, row)
    log = write(tmp_path / "log.csv", b"\r\n".join(lines))
    refused("fl_data", "inspect", log, words=[f"{log}:{line}:", words])


def test_a_stray_quote_does_not_swallow_rows_up_to_the_next(tmp_path):
    rows = [(*row, '"x' if place in (10, 20) else "x") for place, row in enumerate(ROWS)]
    log = write(tmp_path / "log.csv", table_text(rows, ("session", "item", "time", "title"), ","))
    refused("fl_data", "inspect", log, words=[f"{log}:12:", "quote"])


def test_truncated_gzip_and_endless_lines_are_refused(tmp_path):
    cut = write(tmp_path / "cut.tsv.gz", gzip.compress(CLEAN.encode())[:-20])
    refused("fl_data", "inspect", cut, words=[cut, "truncated"])
    endless = write(tmp_path / "endless.gz", gzip.compress(b"1 2\n" + b"7" * (17 << 20), 1))
    refused("fl_data", "inspect", endless, words=[f"{endless}:2:", "16 MiB"], memory_mib=256)


@pytest.mark.parametrize(
    ("train", "test", "others"),
    [
        (["train.tsv.gz"], "test.tsv.gz", ["README.txt", "vocab.txt", ".train.swp"]),
        (["clicks-100k_train_full.txt"], "clicks-100k_test.txt", ["x_train_tr.txt", "x_train_valid.txt"]),
        (["yoochoose-clicks.dat"], "yoochoose-test.dat", ["yoochoose-buys.dat"]),
        (["train/day=1/part-0", "train/day=2/part-0"], "test/part-0", ["train/_SUCCESS", "old/part-0"]),
        (["latest.csv", "monday.csv"], "clicksTest.csv", ["latest.csv.gz", "latest.csv.bak"]),
        (["0/clicks", "1/clicks"], "1/test.txt", []),
    ],
)
def test_a_folders_splits_are_found_by_their_names(tmp_path, train, test, others):
    for number, name in enumerate(train):
        site_rows = [row for row in SHUFFLED if (int(row[0]) - 1000) * len(train) // len(SESSIONS) == number]
        rows = site_rows if name[0].isdigit() else SHUFFLED[number :: len(train)]  # a site has whole sessions
        write(tmp_path / "logs" / name, table_text(rows))
    write(tmp_path / "logs" / test, lines_text(SESSIONS[:5]))
    for name in others:
        write(tmp_path / "logs" / name, "not these clicks\n")
    assert sessions_of(tmp_path / "logs") == SESSIONS
    assert read_shard(tmp_path / "logs.split/0/test.txt") == SESSIONS[:5]


def test_short_long_and_unknown_clicks_are_counted(tmp_path):
    write(tmp_path / "logs/train.txt", lines_text([["a", "b"], ["lone"], ["b"], ["a", "c"] * 200]))
    write(tmp_path / "logs/test.txt", lines_text([["new", "a", "lone", "new"], ["a"]]))
    report = run_json("fl_data", "inspect", tmp_path / "logs")
    names = ["samples", "clicks", "targets", "one_click_sessions", "long_sessions", "unknown_clicks"]
    assert report["items"] == 3
    assert [report["shards"][0]["train"][name] for name in names] == [2, 402, 400, 2, 1, 0]
    assert [report["shards"][0]["test"][name] for name in names] == [1, 4, 3, 1, 0, 3]
    assert report["shards"][0]["test"]["unknown_targets"] == 2
    text = run("fl_data", "inspect", tmp_path / "logs").stdout
    assert "2 sessions of one click skipped" in text
    assert "3 clicks on unknown items (outside the vocabulary, such as new)" in text


@pytest.mark.parametrize("partition", ["iid", "shards", "dirichlet"])
def test_a_split_deals_whole_sessions_and_keeps_unknown_test_items(tmp_path, partition):
    train = [*SESSIONS, ["214500001", "214500002"] * 300]
    test = [*SESSIONS[:9], ["214500001", "new"]]
    write(tmp_path / "logs/train.tsv", table_text(click_rows(train)))
    write(tmp_path / "logs/test.tsv", table_text(click_rows(test)))
    out = tmp_path / "out"
    arguments = ["split", tmp_path / "logs", "--nodes", 3, "--out", out, "--partition", partition]
    run("fl_data", *arguments)
    for name, sessions in [("train", train), ("test", test)]:
        dealt = [session for node in range(3) for session in read_shard(out / str(node) / f"{name}.txt")]
        assert sorted(dealt) == sorted(sessions)
    listed = (out / "schema.yaml").read_text().split("vocabulary: |\n")[1].split()
    assert listed == sorted({item for session in train for item in session})
    before = snapshot(out)
    run("fl_data", *arguments)
    refused("fl_data", "split", out / "0", "--nodes", 2, "--out", out, words=["its own input"])
    assert snapshot(out) == before


def test_a_schema_that_was_cut_short_is_refused(tmp_path):
    sessions_of(write(tmp_path / "log.tsv", CLEAN))
    schema = tmp_path / "log.tsv.split/schema.yaml"
    schema.write_text("".join(schema.read_text().splitlines(keepends=True)[:-2]))
    refused("fl_data", "inspect", schema.parent, words=[schema, "items is 15", "13 different ids"])


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("9\n3\n\n9\n5", ["9", "3", "5"]),
        ("\ufeffitem_id\r\n9\r\n3\r\n", ["9", "3"]),
        ("book\nred hat\n", ["book", "red hat"]),
        ('Our range\ntitle;ID\n"hat; red";9\nshoe;3\n', ["9", "3"]),
        ("9,hat\n3,shoe\n", ["9", "3"]),
        ("3\n", ["0", "1", "2"]),
    ],
)
def test_a_catalogue_gives_the_vocabulary_in_its_own_order(tmp_path, text, items):
    log = write(tmp_path / "log.txt", "9 3 1\n1 2\n")
    catalogue = write(tmp_path / "catalogue.csv", text)
    schema = run_json("fl_data", "inspect", log, "--vocabulary", catalogue, "--schema")
    assert schema["vocabulary"].splitlines() == items


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "0 items"),
        ("9,3,5\n", "one line"),
        ("row,ref\n1,9\n2,3\n", "plainly the item"),
        ("id,title\n9,hat\n,shoe\n", ":3: the item is missing"),
        ("id,stock\n" + "".join(f"{item},1\n" for item in range(12)) + "Total,12\n", ":14: 'Total'"),
        ("5000001\n", "5000000"),
    ],
)
def test_an_unclear_catalogue_is_refused(tmp_path, text, words):
    log = write(tmp_path / "log.txt", "9 3 1\n1 2\n")
    catalogue = write(tmp_path / "catalogue.csv", text)
    refused("fl_data", "inspect", log, "--vocabulary", catalogue, words=[catalogue, words])


@pytest.mark.parametrize(
    ("name", "train", "test", "items", "unknown"),
    [("rsc15-100k", 17794, 3416, 2933, 0), ("yoochoose1_64", 116167, 15324, None, 412)],
)
def test_real_logs_have_their_published_counts(name, train, test, items, unknown):
    report = run_json("fl_data", "inspect", real_log(name))
    assert (report["train"], report["test"]) == (train, test)
    assert items is None or report["items"] == items
    assert report["shards"][0]["test"]["unknown_targets"] == unknown


@pytest.mark.parametrize(
    ("header", "extra", "cause"),
    [
        ("session,item,unix_ts,date", "2014-04-07", "time is ambiguous"),
        ("session,item,viewed,position", "3", "time is ambiguous"),
        ("ga_session_id,item,time,user_id", "7", "session is ambiguous"),
        ("session,product_name,time,page", "detail", "item is ambiguous"),
    ],
)
def test_a_weak_name_does_not_outrank_a_likelier_column(tmp_path, header, extra, cause):
    log = write(tmp_path / "log.csv", table_text([(*row, extra) for row in SHUFFLED], header.split(","), ","))
    refused("fl_data", "inspect", log, words=["log.csv:1", cause])
    assert sessions_of(log, "--columns", "session=1,item=2,time=3") == SESSIONS


def test_row_names_without_a_heading_do_not_shift_the_columns(tmp_path):
    log = write(
        tmp_path / "log.txt", table_text([(number, *row) for number, row in enumerate(ROWS)], separator=" ")
    )
    refused("fl_data", "inspect", log, words=["log.txt:1", "3 names", "4 cells"])


def test_a_time_that_was_cut_short_is_malformed(tmp_path):
    log = write(tmp_path / "log.tsv", CLEAN + "9\t214500001\t139686")
    refused("fl_data", "inspect", log, words=[f"log.tsv:{len(ROWS) + 2}", "139686"])


def test_sites_sessions_stay_apart_and_their_schema_can_be_written_in_place(tmp_path):
    for site in range(2):
        write(tmp_path / f"shops/{site}/clicks.tsv", CLEAN)
    write(tmp_path / "shops/schema.yaml", "")
    assert run_json("fl_data", "inspect", tmp_path / "shops")["train"] == 2 * len(SESSIONS)


def test_a_shop_names_its_own_columns_and_held_out_sessions_are_counted_as_test_data(make_job, tmp_path):
    known = sorted({item for session in SESSIONS for item in session})[1:]
    catalogue = write(tmp_path / "items.txt", "\n".join(known))
    job = make_job({"data.vocabulary": str(catalogue), "data.test": 0.25}, shards=(0,), recipe="gru4rec")
    log = write(
        tmp_path / "log.tsv", table_text([(*row, 5) for row in ROWS], ("sid", "item_id", "ts", "product_id"))
    )
    refused("fl_trainer", 0, "--data", log, words=["--columns"], cwd=job.folder)
    job.start("trainer0", flags=["--data", log, "--columns", "item=item_id"]).await_log(
        "trainer0", "test data"
    )
    counts = re.findall(r"(\d+) clicks in (\d+) sessions.* (\d+) clicks? on unknown", job.log("trainer0"))
    clicks, sessions, unknown = ([int(split[i]) for split in counts] for i in range(3))
    assert (sum(clicks), sessions) == (len(ROWS), [30, 10])
    assert sum(unknown) == sum(item not in known for _, item, _ in ROWS) and min(unknown) > 0
