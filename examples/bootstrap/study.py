"""Takes results as they come, and cancels the rest once there are enough."""

import json
import statistics
from pathlib import Path

import jobferry

ENOUGH = 30

submission = jobferry.submit(jobferry.load(Path(__file__).with_name("job.toml")))
slopes = []
for result in submission.results():
    if result.succeeded:
        slopes.append(json.loads((result.folder / "model.json").read_text())["slope"])
    else:
        print(f"{result.name} {result.state}: {result.detail}")
    if len(slopes) == ENOUGH:
        submission.cancel()
        break
print(f"The slope is {statistics.mean(slopes):.1f}, give or take {statistics.stdev(slopes):.2f}.")
