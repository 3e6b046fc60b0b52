"""Fits a line to one resample of data/points.csv, which is made up, and writes it to model.json."""

import csv
import json
import random
import sys
from pathlib import Path

seed = int(sys.argv[1])
with Path("data/points.csv").open() as file:
    points = [(float(row["x"]), float(row["y"])) for row in csv.DictReader(file)]
sample = random.Random(seed).choices(points, k=len(points))
mean_x, mean_y = (sum(column) / len(sample) for column in zip(*sample))  # noqa: B905 - clusters have old Pythons
slope = sum((x - mean_x) * (y - mean_y) for x, y in sample) / sum((x - mean_x) ** 2 for x, _ in sample)
Path("model.json").write_text(json.dumps({"slope": slope, "intercept": mean_y - slope * mean_x}))
print(f"seed {seed}: slope {slope:.3f}")
