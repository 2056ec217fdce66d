"""A logistic regression in NumPy, over the four hospitals of the UCI Heart Disease data.

    python examples/heart.py --save-start heart.safetensors
    fl_sim examples/heart.yaml --processes -- python examples/heart.py FOLDER

FOLDER holds processed.cleveland.data and the other three. A real site names its own file instead.
The data is by Andras Janosi, William Steinbrunn, Matthias Pfisterer and Robert Detrano.
"""

import argparse
import os
from pathlib import Path

import flurry
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

HOSPITALS = ["cleveland", "hungarian", "switzerland", "va"]
# Sites must scale alike, so these are round figures and not any site's own statistics. The columns are age,
# sex, chest pain, blood pressure, cholesterol, blood sugar, ECG, heart rate, angina, ST depression, slope,
# vessels and thallium scan.
CENTRES = np.array([55, 0.5, 3, 130, 240, 0.2, 0.5, 140, 0.5, 1, 2, 0.5, 5])
SCALES = np.array([10, 0.5, 1, 20, 50, 0.5, 1, 25, 0.5, 1, 1, 1, 2])


def read_patients(path: Path) -> tuple[Array, Array]:
    """A missing value, which is `?` or an impossible 0, becomes the column's centre."""
    table = np.genfromtxt(path, delimiter=",", missing_values="?", encoding="utf-8-sig")
    features = table[:, :13]
    features[:, 3:5][features[:, 3:5] == 0] = np.nan
    return np.nan_to_num((features - CENTRES) / SCALES), (table[:, 13] > 0).astype(np.float64)


def score(model: dict[str, Array], features: Array, ill: Array) -> dict[str, float]:
    logits = features @ model["weight"] + model["bias"]
    return {"loss": np.mean(np.logaddexp(0, logits) - ill * logits), "accuracy": np.mean((logits > 0) == ill)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, help="this hospital's file, or the folder of all four")
    parser.add_argument("--save-start", metavar="FILE", help="write the starting weights, and stop")
    options = parser.parse_args()
    model = {"weight": np.zeros(13), "bias": np.zeros(())}
    if options.save_start:
        flurry.save(model, options.save_start)
        return

    path, trainer = options.data, os.environ.get("FLURRY_TRAINER_ID")
    if path and path.is_dir() and trainer:
        path /= f"processed.{HOSPITALS[int(trainer)]}.data"
    if not path or not path.is_file():
        parser.error("name this hospital's file, or under fl_sim the folder of all four")
    features, ill = read_patients(path)
    held_out = np.arange(len(ill)) % 4 == 3
    train, test = (features[~held_out], ill[~held_out]), (features[held_out], ill[held_out])

    for round in flurry.rounds(
        model, samples=len(train[1]), evaluate=lambda: (score(model, *test), len(test[1]))
    ):
        for _ in range(round.recipe["local"]["epochs"]):
            errors = 1 / (1 + np.exp(-(train[0] @ model["weight"] + model["bias"]))) - train[1]
            model["weight"] -= round.recipe["local"]["lr"] * train[0].T @ errors / len(errors)
            model["bias"] -= round.recipe["local"]["lr"] * errors.mean()
        round.report(score(model, *train))
    print(f"{path.name}: the final model's accuracy here is {score(model, *test)['accuracy']:.3f}")


if __name__ == "__main__":
    main()
