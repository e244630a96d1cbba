"""The facts of a run, and of its results, as a methods paragraph and a model card."""

import json
import re
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, FileSystemLoader, StrictUndefined

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.outputs import file_of
from taxasieve.counting.audits.estimates import confirmed_labels, valid_audits
from taxasieve.evaluation.pages import environment
from taxasieve.networks.sievenet.trunk import FirstSieveNet, SieveNet
from taxasieve.prediction.doubts import outdated_warnings
from taxasieve.prediction.drift import FINE, RETRAIN, drift_by_sample
from taxasieve.prediction.model_folder import StoredModel
from taxasieve.store.pooling import SPECIMEN
from taxasieve.store.results import ResultsFolder

METHODS, CARD = "methods.md", "MODEL_CARD.md"
_OURS = SieveNet.name, FirstSieveNet.name
_QUOTED = r"(?<!\w)'[^']*'(?!\w)"
_SENTENCE = rf"(?:{_QUOTED}|.)+?(?:\.(?= [A-Z\d])|$)"
# The folders of a path: in quotes, where they may have spaces, or from the root.
_PATH = r"(?<=(?<!\w)')[^',]*[/\\]|(?<!\S)(?:[A-Za-z]:)?[/\\]\S*[/\\]"
_ADVICE = re.compile(
    r"--\w|`|\b(?:install|may do better)\b|^(?:Add|Check|Give|Keep|Label|Merge|To|Train|Try|Use) "
)


def _plain(value: object) -> str:
    """So that a label is no markup, and stays in its cell of a table."""
    return re.sub(r"([\\`*_<>\[\]|&])", r"\\\1", " ".join(str(value).split()))


def finding_of(warning: str) -> str:
    """What a warning of `train` found, for readers: without its advice, and without folders."""
    first, *others = map(str.strip, re.findall(_SENTENCE, re.sub(_PATH, "", warning)))
    # The first sentence is the finding. Quoted names are the user's text, and are no advice.
    kept = (each for each in others if not _ADVICE.search(re.sub(_QUOTED, "''", each)))
    return " ".join([first, *kept])


def facts_of(model: StoredModel, results: ResultsFolder | None) -> dict[str, Any]:
    try:
        metrics = json.loads(file_of(model.folder.parent, "metrics.json").read_bytes())
    except (OSError, ValueError) as error:
        raise TaxasieveError(
            f"{model.folder.parent} has no metrics.json to take figures from. Give the whole run."
        ) from error
    metrics["warnings"] = list(map(finding_of, metrics["warnings"]))
    settings = model.manifest.provenance["settings"]
    networks = [settings["network"], *settings.get("companions", ())]
    networks += filter(None, [settings.get("second_look")])
    return {
        "version": taxasieve.__version__,
        "model": model.manifest,
        "made": model.manifest.provenance,
        "settings": settings,
        "networks": networks,
        "ours": [x["backbone"] for x in networks if x["backbone"] in _OURS],
        "metrics": metrics,
        "use": results and _use(model, results),
    }


def _use(model: StoredModel, results: ResultsFolder) -> dict[str, Any]:
    if results.manifest.model_fingerprint != model.fingerprint:
        raise TaxasieveError(f"{results.folder} is from another model. Give that model's run.")
    for warning in outdated_warnings(results):
        raise TaxasieveError(f"{warning} Until then the model's scores do not describe them.")
    read, pixel = pl.col("prediction").is_not_null(), pl.col("pixel_um")
    rows = results.scan().filter(view=0)
    rows = rows.select(
        images=read.sum(),
        unreadable=pl.col("error").count(),
        specimens=SPECIMEN.filter(read).drop_nulls().n_unique(),
        sized=pl.col("biovolume_px").count(),
        size_sources=pl.col("size_source").drop_nulls().unique().sort().implode(),
        least_pixel=pixel.min(),
        most_pixel=pixel.max(),
    )
    times, audits = results.samples["time"].drop_nulls().sort(), valid_audits(results)
    facts, drift = rows.collect(engine="streaming").row(0, named=True), drift_by_sample(results)
    return facts | {
        "drift": {
            "samples": drift.height,
            "drifted": drift.filter(pl.col("advice") != FINE).height,
            "far": drift.filter(advice=RETRAIN).height,
            "familiar": drift["familiar"].median(),
        },
        "samples": results.samples.height,
        "span": (times[0].date(), times[-1].date()) if len(times) else None,
        "validated": confirmed_labels(results).height,
        "checks": len({name for audit in audits for name in audit.checks["id"]}),
    }


def text_of(name: str, facts: dict[str, Any]) -> str:
    texts = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        finalize=_plain,
    )
    texts.filters.update(environment().filters)
    return texts.get_template(name).render(facts)
