"""A second implementation of how a saved model's card encodes clean rows, as docs/tables.md describes it."""

import csv
import json
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Row = dict[str, str]
Description = dict[str, Any]


@dataclass(frozen=True)
class Encoded:
    features: NDArray[np.float64]  # rows x features
    ids: NDArray[np.int64]  # rows x hashed columns; -1 is missing
    labels: NDArray[Any]  # classes, or numbers in the label's own units


def read_description(model: Path) -> Description:
    with safe_open(model, "numpy") as file:
        description: Description = json.loads(file.metadata()["flurry.model"])["preprocessing"]
    return description


def read_rows(paths: list[Path], names: list[str] | None = None) -> list[Row]:
    """`names` is for files with no header."""
    return [row for path in paths for row in csv.DictReader(path.read_text().splitlines(), names)]


def spell(value: object) -> str:
    text = unicodedata.normalize("NFC", str(value))
    return f"{float(text):.15g}" if re.fullmatch(r"-?(\d{1,15}|\d*\.\d+)", text) else text


def hash_text(text: str) -> int:
    state = 0xCBF29CE484222325
    for byte in text.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state ^ state >> 32


def read_cells(description: Description, column: Description, rows: list[Row]) -> list[str | None]:
    missing = {"", "?", "NA", *map(spell, description.get("missing", []) + column.get("missing", []))}
    cells = (spell(row[column["name"]]) for row in rows)
    return [None if cell in missing else cell for cell in cells]


def read_numbers(description: Description, column: Description, rows: list[Row]) -> NDArray[np.float64]:
    values = np.array(
        [np.nan if cell is None else float(cell) for cell in read_cells(description, column, rows)]
    )
    return np.sign(values) * np.log1p(np.abs(values)) if column.get("log") else values


def read_labels(description: Description, rows: list[Row]) -> NDArray[Any]:
    column = next(column for column in description["columns"] if column["name"] == description["label"])
    if column["type"] == "number":
        return read_numbers(description, column, rows)
    cells = read_cells(description, column, rows)
    if "positive" in description:
        return np.array([cell in [*map(spell, description["positive"])] for cell in cells], np.int64)
    return np.array([[*map(spell, column["values"])].index(str(cell)) for cell in cells])


def in_order(column: Description) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", column["name"])]


def encode(description: Description, rows: list[Row]) -> Encoded:
    features: list[Any] = []
    ids: list[list[int]] = []
    offset = 0
    for column in sorted(description["columns"], key=in_order):
        if column["name"] == description["label"] or column["type"] == "ignore":
            continue
        cells = read_cells(description, column, rows)
        if column["type"] == "number":
            values = read_numbers(description, column, rows)
            features.append(np.nan_to_num((values - column.get("mean", 0)) / column.get("std", 1)))
            features += [np.isnan(values)] if column.get("flag") else []
        elif column["type"] == "category":
            features += [[cell == spell(value) for cell in cells] for value in column["values"]]
        else:
            ids.append([-1 if cell is None else offset + hash_text(cell) % column["hash"] for cell in cells])
            offset += column["hash"]
    return Encoded(
        np.array(features, np.float64).reshape(-1, len(rows)).T,
        np.array(ids, np.int64).reshape(-1, len(rows)).T,
        read_labels(description, rows),
    )
