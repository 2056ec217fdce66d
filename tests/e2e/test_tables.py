"""Tables, from the files to predictions."""

import csv
import gzip
import json
import unicodedata

import numpy as np
import pytest
import yaml
from federation import assignments, read_metrics
from safetensors.numpy import load_file
from support import refused, run, run_json
from table_encoding import encode, read_description, read_rows

NAMES = ["id", "größe", "income", "stamp", "town", "shop", "site", "price", "bought"]
TOWNS = ["Köln", "St. Gallen, CH", "Oslo"]
RECIPE = {"model": "linear", "rounds": 2, "job_dir": "job", "federation": {"trainers": 2}}


def make_rows(count, seed):
    """Sites differ in their means. `stamp` has a spread a billion times smaller than its values."""
    random = np.random.default_rng(seed)
    rows = []
    for i in range(count):
        size, town = round(random.normal(1.7 + seed / 10, 0.1), 3), int(random.integers(3))
        income = int(random.integers(900, 9000)) if random.random() > 0.1 else ""
        price = round(5000 * size + 300 * town + random.normal(0, 10), 2)
        bought = "yes" if town + random.normal() > 1 else "no"
        stamp, shop = 1_700_000_000 + int(random.integers(5)), f"s{random.integers(9)}"
        rows.append([1000 * seed + i, size, income, stamp, TOWNS[town], shop, f"n{i % 3}", price, bought])
    return rows


def format_table(rows, separator=",", names=NAMES, number=str, quote_all=False, end="\n"):
    def cell(value):
        text = value if isinstance(value, str) else number(value)
        return f'"{text}"' if quote_all or separator in text else text

    return "".join(separator.join(map(cell, row)) + end for row in ([names] if names else []) + rows)


def shuffled(rows):
    return format_table(
        [row[::-1] for row in rows], names=[name.upper() if name.isascii() else name for name in NAMES[::-1]]
    )


SAVINGS = {
    "semicolons and decimal commas": lambda rows: format_table(
        rows, ";", number=lambda x: str(x).replace(".", ",")
    ).encode(),
    "decimal commas in quotes": lambda rows: format_table(
        rows, number=lambda x: str(x).replace(".", ",")
    ).encode(),
    "thousands": lambda rows: format_table(rows, number="{:,}".format).encode(),
    "tabs in UTF-16": lambda rows: format_table(rows, "\t", end="\r\n").encode("utf-16"),
    "pipes": lambda rows: format_table(rows, "|").encode(),
    "spaces": lambda rows: format_table(rows, " ", number=str).replace("  ", " NA ").encode(),
    "a mark and CRLF": lambda rows: format_table(rows, end="\r\n").encode("utf-8-sig"),
    "Latin-1": lambda rows: format_table(rows).encode("latin-1"),
    "all quoted": lambda rows: format_table(rows, quote_all=True).encode(),
    "blank rows": lambda rows: format_table(rows, end="\n\n,,,,,,,,\n").encode(),
    "titles": lambda rows: ("Sales, by site\nExported,2024-01-01,,,,,,,\n\n" + format_table(rows)).encode(),
    "no header": lambda rows: format_table(rows, names=None).encode(),
    "a title and no header": lambda rows: ("Sales\n" + format_table(rows, names=None)).encode(),
    "another order and case": lambda rows: shuffled(rows).replace("Oslo", "OSLO").encode(),
    "row numbers": lambda rows: format_table(
        [[i, *row] for i, row in enumerate(rows)], names=["", *NAMES]
    ).encode(),
    "trailing separators": lambda rows: format_table(rows, end=",\n").encode(),
    "joined": lambda rows: (format_table(rows[:9]) + format_table(rows[9:])).encode(),
    "NA": lambda rows: format_table(rows).replace(",,", ",NA,").encode(),
    "TRUE for yes": lambda rows: format_table(rows).replace("yes", "TRUE").replace(",no", ",FALSE").encode(),
    "accents apart": lambda rows: unicodedata.normalize("NFD", format_table(rows)).encode(),
    "gzip": lambda rows: gzip.compress(format_table(rows).encode()),
}


def simulate(folder, settings=None, *flags, status=0):
    data = {"path": "site{id}.csv", "label": "bought", "test": 0.25}
    (folder / "job.yaml").write_text(yaml.safe_dump(RECIPE | {"data": data}))
    return run("fl_sim", "job.yaml", *assignments(settings or {}), *flags, cwd=folder, status=status)


def write_sites(folder, counts=(60, 40)):
    folder.mkdir(exist_ok=True)
    for site, count in enumerate(counts):
        (folder / f"site{site}.csv").write_text(format_table(make_rows(count, site)))
    return folder


@pytest.fixture
def sites(tmp_path):
    return write_sites(tmp_path)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = write_sites(tmp_path_factory.mktemp("trained"))
    simulate(folder)
    return folder / "job/model.safetensors"


def predict(model, path):
    return [
        json.loads(line) for line in run("fl_model", "predict", model, path, "--json").stdout.splitlines()
    ]


def area_under_curve(labels, scores):
    gaps = scores[labels == 1][:, None] - scores[labels == 0]
    return (np.sign(gaps).mean() + 1) / 2


def compute(model, paths):
    rows, weights = encode(read_description(model), read_rows(paths)), load_file(model)
    return rows.labels, rows.features @ weights["fc1.weight"].T + weights["fc1.bias"]


def test_a_label_is_all_that_a_simulation_needs(trained):
    columns = read_description(trained)["columns"]
    types = ["ignore", "number", "number", "number", "category", "category", "category", "number", "category"]
    assert [(column["name"], column["type"]) for column in columns] == list(zip(NAMES, types, strict=True))
    assert columns[4]["values"] == sorted(TOWNS)
    assert read_metrics(trained.parent)[-1]["test_samples"] == 25


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_site_may_save_its_file_in_any_way(sites, trained, saving):
    (sites / "site1.csv").write_bytes(SAVINGS[saving](make_rows(40, 1)))
    simulate(sites)
    assert (sites / "job/model.safetensors").read_bytes() == trained.read_bytes()


def test_the_first_sites_order_of_columns_changes_no_weight(sites, trained):
    (sites / "site0.csv").write_text(format_table([row[::-1] for row in make_rows(60, 0)], names=NAMES[::-1]))
    simulate(sites)
    np.testing.assert_equal(load_file(sites / "job/model.safetensors"), load_file(trained))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace("income", "incme"), ["site1.csv:1", "no column 'income'", "'incme'"]),
        (lambda text: text.replace("stamp", "income"), ["site1.csv:1", "columns 3 and 4 both 'income'"]),
        (lambda text: text + "9,1.5,3\n", ["site1.csv:42", "3 cells", "9 columns"]),
        (lambda text: text + "9,1,5,3,1,Oslo,s1,n1,1.5,no\n", ["site1.csv:42", "10 cells", "quotes"]),
        (
            lambda text: text + "9,tall,3,1,Oslo,s1,n1,1.5,no\n",
            ["site1.csv:42", "'größe' has 'tall'", "data.missing"],
        ),
        (lambda text: text + "9,1e99,3,1,Oslo,s1,n1,1.5,no\n", ["site1.csv:42", "1e30"]),
        (lambda text: text + "Total,70.5,,,,,,350000,\n", ["site1.csv:42", "totals"]),
        (lambda text: text + '9,"1.5,3\n', ["site1.csv:42", "quote"]),
        (
            lambda _: ";".join(NAMES) + "\n9;2;1.234;1;Oslo;s1;n1;5;no\n",
            ["site1.csv:2", "'1.234'", "thousands"],
        ),
        (
            lambda _: ",".join(NAMES) + '\n9,2,"1,234",1,Oslo,s1,n1,5,no\n',
            ["site1.csv:2", "'1,234'", "thousands"],
        ),
        (lambda _: "1,2,3\n4,5,6\n", ["site1.csv has 3 columns", "9 are needed"]),
        (lambda _: "PK\x03\x04\x00\x00", ["site1.csv is not text", "save it as CSV"]),
    ],
)
def test_a_faulty_or_ambiguous_file_is_refused_with_its_cause(sites, change, words):
    (sites / "site1.csv").write_text(change((sites / "site1.csv").read_text()))
    message = simulate(sites, status=2).stderr
    assert all(word in message for word in words), message


def test_a_word_does_not_turn_numbers_that_never_repeat_into_an_ignored_column(tmp_path):
    rows = [[i + 0.5, i % 2] for i in range(30)]
    (tmp_path / "a.csv").write_text(format_table([*rows, ["absent", 1]], names=["dose", "cured"]))
    refused(
        "fl_data",
        "inspect",
        tmp_path / "a.csv",
        "--label",
        "cured",
        words=["a.csv:32", "'dose' has 'absent'"],
    )
    columns = run_json("fl_data", "inspect", tmp_path / "a.csv", "--missing", "absent")["columns"]
    assert columns[0]["type"] == "number"


def test_a_category_is_one_in_any_case_and_with_its_accents_written_either_way(tmp_path):
    cells = ["Zürich", "ZÜRICH", "Zu\u0308rich", "Zurich", "Київ", "КИЇВ", "é", "É"]
    (tmp_path / "site0.csv").write_text("town,bought\n" + "".join(f"{c},no\n{c},yes\n" for c in cells) * 2)
    simulate(tmp_path, {"federation.trainers": 1})
    model = tmp_path / "job/model.safetensors"
    assert set(read_description(model)["columns"][0]["values"]) == {"Zürich", "Zurich", "Київ", "é", "É"}
    chances = [line["probabilities"] for line in predict(model, tmp_path / "site0.csv")][:16:2]
    assert [chances.index(chance) for chance in chances] == [0, 0, 0, 3, 4, 4, 6, 7]


def test_rows_with_gaps_and_no_header_are_a_table_and_can_be_named(tmp_path):
    """As Criteo publishes its logs."""
    rows = [
        [i % 2, i, "", f"ad{i % 3}", *([f"page{i % 4}", 1] if i % 5 == 0 else ["", ""])] for i in range(30)
    ]
    (tmp_path / "train.txt").write_text(format_table(rows, "\t", names=None))
    assert run_json("fl_data", "inspect", tmp_path / "train.txt")["format"] == "csv"
    named = run_json("fl_data", "inspect", tmp_path / "train.txt", "--columns", "click,a,b,ad,page,c")
    assert [column["name"] for column in named["columns"]] == ["click", "a", "b", "ad", "page", "c"]


def test_a_job_says_how_it_took_the_columns_and_a_regression_has_no_classes_to_skew(sites):
    settings = {"data.label": "price", "data.path": "site0.csv"}
    assert "1 ignored (id); the label price is a number" in simulate(sites, settings).stderr
    assert (
        "goes by class"
        in simulate(sites, settings | {"data.partition": "dirichlet"}, "--fresh", status=2).stderr
    )


def test_pooled_scaling_is_refused_under_differential_privacy_and_public_figures_are_not(sites):
    settings = {"privacy.dp": {"level": "sample", "epsilon": 3}, "local.batch_size": 8}
    assert "pooled scaling" in simulate(sites, settings, status=2).stderr
    columns = [{"größe": {"mean": 1.7, "std": 0.1}}, {"shop": {"hash": 20}}]
    assert "pooled the scaling" not in simulate(sites, settings | {"data.columns": columns}).stderr
    assert len(read_metrics(sites / "job")) == 2


def test_scaling_is_that_of_the_pooled_rows_and_is_saved(sites):
    columns = {"income": {"log": True, "flag": True}, "price": {"mean": 8000, "std": 500}}
    simulate(sites, {"data.test": "site1.csv", "data.columns": columns})
    saved = {
        column["name"]: column for column in read_description(sites / "job/model.safetensors")["columns"]
    }
    rows = make_rows(60, 0) + make_rows(40, 1)
    pooled = {"größe": [row[1] for row in rows], "stamp": [row[3] for row in rows]}
    for name, values in (pooled | {"income": np.log1p([row[2] for row in rows if row[2]])}).items():
        assert saved[name]["mean"] == pytest.approx(np.mean(values), rel=1e-14)
        assert saved[name]["std"] == pytest.approx(np.std(values), rel=1e-6)
    assert (saved["price"]["mean"], saved["price"]["std"]) == (8000, 500)
    assert (
        "pooled the scaling" not in simulate(sites, {"data.scaling": "none", "local.lr": 0}, "--fresh").stderr
    )
    assert not any(
        "mean" in column for column in read_description(sites / "job/model.safetensors")["columns"]
    )


def test_auc_is_over_all_sites_rows_together(sites):
    simulate(sites, {"data.test": "site{id}.csv", "data.columns": {"income": {"flag": True}}})
    model = sites / "job/model.safetensors"
    labels, logits = compute(model, sorted(sites.glob("site*.csv")))
    scores = logits[:, 1] - logits[:, 0]
    pooled, scored = (
        read_metrics(sites / "job")[-1]["test"],
        run_json("fl_model", "eval", model, "--data", sites, "--split", "all"),
    )
    assert scored["auc"] == pytest.approx(area_under_curve(labels, scores), abs=1e-9)
    assert pooled["auc"] == pytest.approx(scored["auc"], abs=1e-3)
    assert pooled["accuracy"] == scored["accuracy"] == pytest.approx(np.mean((scores > 0) == labels))


def test_a_regression_is_scored_and_predicted_in_the_labels_units(sites):
    simulate(sites, {"data.label": "price", "data.test": "site{id}.csv", "rounds": 40, "local.lr": 0.2})
    model, paths = sites / "job/model.safetensors", sorted(sites.glob("site*.csv"))
    prices = np.array([float(row["price"]) for row in read_rows(paths)])
    errors = np.array([row["value"] for path in paths for row in predict(model, path)]) - prices
    expected = {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.mean(np.abs(errors))}
    assert expected["rmse"] < prices.std() / 10
    scored = run_json("fl_model", "eval", model, "--data", sites, "--split", "all")
    for figures in (read_metrics(sites / "job")[-1]["test"], scored):
        assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_predict_needs_no_label_and_warns_of_a_new_category(trained, tmp_path):
    _, logits = compute(trained, [trained.parents[1] / "site0.csv"])
    rows = [row[:-1] for row in make_rows(60, 0)]
    for names in (NAMES[:-1], None):
        (tmp_path / "new.csv").write_text(format_table(rows, names=names))
        results = predict(trained, tmp_path / "new.csv")
        assert [result["label"] for result in results] == [["no", "yes"][best] for best in logits.argmax(1)]
        chances = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))
        assert [result["probabilities"][1] for result in results] == pytest.approx(chances, abs=1e-5)
        assert results[0]["line"] == (2 if names else 1)
    (tmp_path / "new.csv").write_text(format_table(rows, names=None).replace("Oslo", "Bergen"))
    assert "'town' has 'Bergen'" in run("fl_model", "predict", trained, tmp_path / "new.csv").stderr


def test_a_natural_split_takes_a_file_or_a_columns_value_for_each_site(sites):
    (sites / "site1.csv").write_bytes(SAVINGS["semicolons and decimal commas"](make_rows(40, 1)))
    (sites / "site0_test.csv").write_text(format_table(make_rows(7, 5)))
    run("fl_data", "split", sites, "--partition", "natural", "--out", sites / "by_file")
    shards = run_json("fl_data", "inspect", sites / "by_file")["shards"]
    assert [(shard["train"]["samples"], shard["test"]["samples"]) for shard in shards] == [(60, 7), (40, 0)]
    prices = [float(row["price"]) for row in read_rows([sites / "by_file/1/train.csv"])]
    assert prices == [row[7] for row in make_rows(40, 1)]

    flags = ["--partition", "natural", "--site", "site", "--label", "bought", "--out", sites / "by_value"]
    run("fl_data", "split", sites, *flags)
    for node in range(3):
        assert {row["site"] for row in read_rows(sorted((sites / f"by_value/{node}").iterdir()))} == {
            f"n{node}"
        }
    settings = {"federation.trainers": 3, "data.test": None}
    simulate(sites, settings | {"data.path": "by_value/{id}", "data.label": None})
    simulate(
        sites,
        settings | {"data.path": ".", "data.partition": "natural", "data.site": "site"},
        "--job-dir",
        "whole",
    )
    np.testing.assert_equal(
        load_file(sites / "whole/model.safetensors"), load_file(sites / "job/model.safetensors")
    )


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({}, ["data.label is missing"]),
        ({"label": "y"}, ["data.columns is missing", "schema.yaml"]),
        ({"label": "y", "columns": ["x", "y"]}, ["data.classes is missing"]),
        ({"label": "y", "classes": 2, "columns": {"x": "category"}}, ["category 'x'", "data.columns"]),
        ({"label": "y", "classes": 2, "columns": {"x": {"hsah": 5}}}, ["column 'x'", "hsah"]),
        ({"label": "y", "classes": 2, "columns": {"x*": "number"}}, ["pattern 'x*'", "schema.yaml"]),
        ({"label": "y", "positive": 7, "columns": {"x": "number", "y": [0, 1]}}, ["data.positive is '7'"]),
    ],
)
def test_fl_jobgen_reads_no_data_and_names_the_missing_key(sites, data, words):
    (sites / "job.yaml").write_text(yaml.safe_dump(RECIPE | {"data": data | {"path": "site{id}.csv"}}))
    refused("fl_jobgen", "job.yaml", words=words, cwd=sites)


def test_processes_keep_the_first_scaling_on_resuming_and_each_site_gets_it(make_job, tmp_path):
    columns = ["größe", "income", {"stamp": {"mean": 1700000002.125, "std": 1.5}}, {"town": TOWNS}]
    data = {"path": "site{id}.csv", "label": "bought", "positive": "yes", "test": 0.25, "columns": columns}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(RECIPE | {"data": data}))
    job = make_job({"data.path": "site{id}.csv"}, shards=(1, 1), recipe=tmp_path / "job.yaml")
    write_sites(job.folder)
    job.start().wait()
    simulated = job.simulate() / "model.safetensors"  # its card also lists the columns that are not used
    np.testing.assert_equal(job.weights(), load_file(simulated))
    assert (job.dir / "state/trainer1/model.safetensors").read_bytes() == job.model()
    first = read_description(job.dir / "model.safetensors")
    assert run_json("fl_model", "info", job.dir / "model.safetensors")["card"]["preprocessing"] == first

    write_sites(job.folder, (90, 20))
    job.generate({"rounds": 5})
    job.start().wait()
    assert len(job.metrics()) == 5 and job.log("scheduler").count("pooled the scaling") == 1
    assert read_description(job.dir / "state/trainer0/model.safetensors") == first


def test_an_empty_quoted_cell_between_spaces_is_a_missing_value(tmp_path):
    rows = [["note", "age", "sick"]] + [[['a "" b', "", 'a " b'][i % 3], i + 0.5, i % 2] for i in range(30)]
    schemas = []
    for separator in ", ":
        with open(tmp_path / "rows.csv", "w", newline="") as file:
            csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
        schemas.append(run("fl_data", "inspect", tmp_path / "rows.csv", "--label=sick", "--schema").stdout)
    assert schemas[0] == schemas[1] and "note" in schemas[0]


def test_yes_and_no_beside_1_and_0_are_not_four_classes(tmp_path):
    for name, labels in ("a", ["No", "Yes"]), ("b", [0, 1]):
        rows = "".join(f"{i}.5,{labels[i % 2]}\n" for i in range(30))
        (tmp_path / f"{name}.csv").write_text(f"age,sick\n{rows}")
    refused("fl_data", "inspect", tmp_path, "--label=sick", words=["a.csv:2", "among numbers"])
