"""The default detector's recall and speed, with four targets and with one.

Each set of sets.py is trained, and then its first target alone. Speed is that of `predict`
on IFCB bins of the set's test images, 99% of them background. A rerun reuses the finished sets.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness, streams
from benchmarks.detection import sets
from benchmarks.prediction import baselines
from taxasieve.prediction.model_folder import Cascade, ModelManifest, open_model, save_model
from taxasieve.prediction.predictor import answer_table
from taxasieve.store.results import EXAMPLES, VALIDATION
from taxasieve.training.data.splits import VAL
from taxasieve.training.detectors.fitting import fit_detector
from taxasieve.training.run.model_contents import parquet_bytes, validation_rows

BINS = 8


def save(model, chosen, folder):
    """A model folder of the detector, with the `quick` run's other parts."""
    quick = open_model(harness.quick_run())
    member, files = model.networks.members[0].export("member1")
    gate, more = model.networks.gate.export("gate") if model.networks.gate else (None, {})
    val, label = np.flatnonzero(chosen.subsets == VAL), pl.col("label")
    rows = chosen.items[val].with_columns(
        *answer_table(model.answers(val), model.classes),
        truth=pl.when(label.is_in(model.classes)).then(label).otherwise(pl.lit("other")),
        cross_fitted=False,
    )
    files |= more | {
        EXAMPLES: (quick.folder / EXAMPLES).read_bytes(),
        VALIDATION: parquet_bytes(validation_rows(rows, faithful=False, seed=0)),
    }
    own = {"kind": "detector", "classes": model.classes, "members": [member], "gate": gate}
    own |= {"cascade": model.networks.cascade, "rule": model.rule}
    return save_model(folder, ModelManifest(**dict(quick.manifest) | own), files).folder


def speed(model, chosen, is_target):
    rng, rare = np.random.default_rng(0), streams.ROIS // 100
    rows = np.r_[
        rng.choice(chosen.test[is_target], rare),
        rng.choice(chosen.test[~is_target], streams.ROIS - rare),
    ]
    images = streams.decoded(sets.planktonset()["path"][rng.permutation(rows)])
    with tempfile.TemporaryDirectory() as scratch:
        streams.write_bins(Path(scratch, "bins"), images, range(BINS))
        return streams.predict(save(model, chosen, Path(scratch, "model")), Path(scratch, "bins"))[
            "rate"
        ]


def measured(trainer, chosen):
    model = fit_detector(trainer, chosen.config(), chosen.subsets)
    truth = trainer.image_set.codes(chosen.targets)[chosen.test]
    every_view = Cascade(views=model.networks.cascade.views)
    thorough = replace(model, networks=replace(model.networks, gate=None, cascade=every_view))
    own = chosen.test[truth >= 0]
    return {
        "recall": (model.answers(own).predicted == truth[truth >= 0]).mean(),
        "recall_without_gate": (thorough.answers(own).predicted == truth[truth >= 0]).mean(),
        "background_passing_the_gate": model.networks.evidence(chosen.test)
        .passed[truth < 0]
        .mean(),
        "rate": speed(model, chosen, truth >= 0),
    }


trainer, rows = sets.trainer(), []
inception = baselines.inception_rate()
for seed in sets.REPORTED_SEEDS:
    rows.append({})
    for name, count in (("four", 4), ("one", 1)):
        chosen, kept = sets.target_set(seed, count), sets.FOLDER / f"cascade-{seed}-{name}.json"
        if not kept.exists():
            figures = measured(trainer, chosen)
            kept.write_text(json.dumps(figures | {"times_inception": figures["rate"] / inception}))
        rows[-1][name] = json.loads(kept.read_text())
        print(chosen.targets, rows[-1][name], flush=True)
harness.publish("detection_cascade", {"means": sets.means(rows), "sets": rows})
