"""The InceptionV3 of Impiö 2020 beside the default and SieveNet alone, on benthic's given split.

    python -m benchmarks.papers.inception [EPOCHS]

It starts from torchvision's ImageNet weights, and the thesis trained for 15 epochs. A rerun resumes
it, and adds up its time. Speed is that of `predict` on the test specimens, the better of two turns.
"""

import json
import sys

import tomli_w

from benchmarks import harness, streams
from taxasieve.training.config import SIEVENET

FOLDER, TURNS = harness.WORK / "thesis-inception", 2
FOLDER.mkdir(parents=True, exist_ok=True)
labels, epochs = harness.labels("benthic"), int(sys.argv[1]) if sys.argv[1:] else 15
network = {"backbone": "inception_v3.tv_in1k", "fine_tuning": {"epochs": epochs}}
settings = {
    "default": {},
    "sievenet": {"network": {"backbone": SIEVENET}},
    "inception": {"recipe": "inception-reference", "network": network},
}
tested = harness.rows("benthic").filter(split="test").select("specimen", "image")
tested.write_csv(table := FOLDER / "test.csv")

figures = {}
for name, config in settings.items():
    run, ledger = FOLDER / name, FOLDER / f"{name}-seconds.txt"
    if not (run / "metrics.json").exists():
        (file := FOLDER / f"{name}.toml").write_text(tomli_w.dumps(config))
        harness.resumed(ledger, "train", labels, "-o", run, "--config", file)
    scores = json.loads((run / "metrics.json").read_bytes())
    figures[name] = {key: scores[key] for key in ("accuracy", "macro_f1")}
    figures[name]["specimen_accuracy"] = scores["vote"]["accuracy"]
    figures[name]["training_cpu_minutes"] = harness.spent(ledger)[1] / 60
turns = [
    {name: streams.predict(FOLDER / name, table)["seconds"] for name in settings}
    for _ in range(TURNS)
]
for name, own in figures.items():
    own["specimens_a_second"] = tested["specimen"].n_unique() / min(each[name] for each in turns)
for own in figures.values():
    own["times_as_fast"] = own["specimens_a_second"] / figures["inception"]["specimens_a_second"]
harness.publish(FOLDER.name, figures | {"epochs": epochs})
