"""The facts of a run, and of its results, as a methods paragraph and a model card."""

import json
import re
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, FileSystemLoader, StrictUndefined

import taxasieve
from taxasieve.counting.audits.estimates import valid_audits
from taxasieve.data.errors import TaxasieveError
from taxasieve.data.results import ResultsFolder
from taxasieve.data.reviewed import current_decisions
from taxasieve.evaluation.pages import environment
from taxasieve.prediction.model_folder import StoredModel
from taxasieve.training.config import SIEVENET
from taxasieve.training.run_folder import file_of

METHODS, CARD = "methods.md", "MODEL_CARD.md"


def _plain(value: object) -> str:
    """So that a label is no markup, and stays in its cell of a table."""
    return re.sub(r"([\\`*_<>\[\]|&])", r"\\\1", " ".join(str(value).split()))


def facts_of(model: StoredModel, results: ResultsFolder | None) -> dict[str, Any]:
    try:
        metrics = json.loads(file_of(model.folder.parent, "metrics.json").read_bytes())
    except (OSError, ValueError) as error:
        raise TaxasieveError(
            f"{model.folder.parent} has no metrics.json to take figures from. Give the whole run."
        ) from error
    # The card goes to other people, who need not see the folders of this computer.
    metrics["warnings"] = [re.sub(r"'[^' ]*[/\\]", "'", each) for each in metrics["warnings"]]
    settings = model.manifest.provenance["settings"]
    networks = [settings["network"], *settings.get("companions", ())]
    return {
        "version": taxasieve.__version__,
        "model": model.manifest,
        "made": model.manifest.provenance,
        "settings": settings,
        "networks": networks,
        "ours": any(each["backbone"] == SIEVENET for each in networks),
        "metrics": metrics,
        "use": results and _use(model, results),
    }


def _use(model: StoredModel, results: ResultsFolder) -> dict[str, Any]:
    if results.manifest.model_fingerprint != model.fingerprint:
        raise TaxasieveError(f"{results.folder} is from another model. Give that model's run.")
    rows = (
        results.scan()
        .filter(view=0)
        .select(images=pl.col("prediction").count(), unreadable=pl.col("error").count())
    )
    times, audits = results.samples["time"].drop_nulls().sort(), valid_audits(results)
    return rows.collect(engine="streaming").row(0, named=True) | {
        "samples": results.samples.height,
        "span": (times[0].date(), times[-1].date()) if len(times) else None,
        "validated": current_decisions(results)["label"].count(),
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
