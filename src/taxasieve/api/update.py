"""From reviewed results to a model that has learnt the review, and to that model's counts."""

import os
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from taxasieve.api.count import count
from taxasieve.api.predict import predict
from taxasieve.api.train import train
from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.files import StrPath, write_text
from taxasieve.core.locks import locked
from taxasieve.core.outputs import file_of
from taxasieve.formats.tables.counting.count_tables import read_samples, read_taxa
from taxasieve.formats.tables.origins import Table
from taxasieve.prediction.jobs.job import Job
from taxasieve.prediction.model_folder import open_model
from taxasieve.prediction.reruns.prefixes import continued_prefixes
from taxasieve.store.individuals import answered
from taxasieve.store.items import ReadOptions
from taxasieve.store.results import ResultsFolder, open_results
from taxasieve.store.review.class_changes import class_changes
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.handover import (
    ReviewState,
    hand_over,
    has_own_work,
    reused_names,
    state_of,
)
from taxasieve.store.review.reviewed import is_run, labels_of, open_reviewed
from taxasieve.training.run.run_folder import CONFIG

RUN, OUT, COUNTS, _ORIGIN = "run", "out", "counts.csv", "update.json"
_BRING_BACK = (
    "A recount without them would be too low. Bring them back and run `taxasieve predict` there "
    "again. Or only train a model for new samples, with `train --previous RUN --reviews OUT`."
)


class _Origin(BaseModel):
    """The results that an update was made from, and how far their review had come."""

    results: str
    review: ReviewState
    # The review as it was last copied into the update's own results.
    copied: ReviewState | None = None
    finished: bool = False

    def save(self, folder: Path) -> None:
        write_text(folder / _ORIGIN, self.model_dump_json(indent=1))

    @classmethod
    def of(cls, folder: Path) -> "_Origin | None":
        try:
            return cls.model_validate_json((folder / _ORIGIN).read_bytes())
        except (OSError, ValueError):
            return None


def update(
    results: StrPath,
    output: StrPath,
    *,
    run: StrPath | None = None,
    samples: Table | None = None,
    taxa: Table | None = None,
    by: Literal["sample", "day", "week", "month"] = "sample",
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train again with the labels of a review, classify its images anew, and count them.

    The output holds the new `run`, its results `out` with a copy of the review, counts.csv and
    counts.html. Calling this again after an interruption resumes.

    Args:
        results: The folder that `predict` wrote, in which you have labelled or audited images.
        output: The folder to write.
        run: The training run that predicted the results. Default: where it was then.
        samples: A table of facts about the samples, as for `count`.
        taxa: A table of facts about the taxa, as for `count`.
        by: Count each sample, or each UTC day, week or month.
        threads: Cores to use. Default: all that this process is allowed.
        overwrite: Replace an earlier update in the output.

    Returns:
        What `predict` and `count` return, under those names, and the model's `new_classes`.
    """
    given, folder = Path(results), Path(output).resolve()
    _require_suitable(earlier := open_reviewed(given / OUT if _Origin.of(given) else given), folder)
    previous, manifest = _run_of(earlier, run), earlier.manifest
    settings = _settings(previous, earlier)
    # A fault in these should show before the training, and not after it.
    if samples is not None:
        read_samples(samples, [], others=True)
    if taxa is not None:
        read_taxa(taxa, [*manifest.classes, *labels_of(earlier)["label"].drop_nulls().unique()])
    origin = _Origin(results=str(earlier.folder), review=state_of(earlier.folder))
    with locked(folder, "update"):
        _claim(folder, origin, overwrite)
        if not (folder / RUN / "metrics.json").exists():
            train(
                None,
                folder / RUN,
                config=settings,
                reviews=earlier.folder,
                previous=previous,
                threads=threads,
                overwrite=True,
            )
        _begin_results(earlier, folder)
        origin.copied = hand_over(earlier, folder / OUT)
        origin.save(folder)
        summary = predict(
            folder / RUN,
            manifest.inputs,
            folder / OUT,
            embed=manifest.embedded,
            threads=threads,
            **manifest.naming,
        )
        _require_every_image(earlier, now := open_results(folder / OUT))
        counts = count(
            now.folder,
            folder / COUNTS,
            samples=samples,
            taxa=taxa,
            by=by,
            page=True,
            overwrite=True,
        )
        origin.finished = True
        origin.save(folder)
    new = [name for name in now.manifest.classes if name not in manifest.classes]
    return {"predict": summary, "count": counts, "new_classes": new}


def _require_suitable(results: ResultsFolder, folder: Path) -> None:
    results.require_model("`update`")
    if is_run(results):
        raise TaxasieveError(
            "`update` takes the folder that `predict` wrote. To learn the corrections to a run, "
            "use `taxasieve train -o run2 --reviews RUN --previous RUN`."
        )
    if not state_of(results.folder).revision:
        raise TaxasieveError(
            f"Nothing has been labelled in {results.folder}. Run `taxasieve review` on it first."
        )
    if reused := reused_names(results):
        raise TaxasieveError(
            f"In this review, {listing(reused)} first meant one class and now means another, which "
            "a new model would mix up. Press C in `taxasieve review`, and choose an unused name."
        )
    if results.manifest.archived or not all(map(os.path.exists, results.manifest.inputs)):
        raise TaxasieveError(f"Some images of {results.folder} have left its inputs. {_BRING_BACK}")
    places = [results.folder, *map(Path, results.manifest.inputs)]
    if any(folder.is_relative_to(each) or each.is_relative_to(folder) for each in places):
        raise TaxasieveError(
            f"{folder} overlaps with the results or their images. Choose an output elsewhere."
        )


def _run_of(results: ResultsFolder, given: StrPath | None) -> Path:
    run = Path(given).resolve() if given else Path(results.manifest.model_path).parent
    if not file_of(run, CONFIG).is_file():
        raise TaxasieveError(
            f"{run} is not the training run of these results. Name that with --run. If you have "
            f"only the model, `taxasieve train {results.folder}` learns from the review alone."
        )
    if open_model(run).fingerprint != results.manifest.model_fingerprint:
        raise TaxasieveError(
            f"The model in {run} is not the one that predicted {results.folder}. Name its run with "
            "--run, or use `taxasieve train --reviews`."
        )
    return run


def _claim(folder: Path, origin: _Origin, overwrite: bool) -> None:
    """Note what the folder is being made from. A run in it stays only if it is of this update."""
    if (before := _Origin.of(folder)) is None:
        if any(folder.glob("[!.]*")):
            raise TaxasieveError(f"{folder} is in use for something else. Choose another output.")
    elif before.copied and has_own_work(folder / OUT, before.copied):
        raise TaxasieveError(
            f"{folder / OUT} has been reviewed further, and that work would be lost. Update from "
            "there, into another output."
        )
    elif before.finished and not overwrite:
        raise TaxasieveError(f"{folder} already exists. Choose another output, or add --overwrite.")
    origin.copied = before.copied if before else None
    if before != origin:
        (folder / RUN / "metrics.json").unlink(missing_ok=True)
    origin.save(folder)


def _settings(run: Path, results: ResultsFolder) -> dict[str, Any]:
    """Those of the run. A review that these results took over from another is learnt only once."""
    settings = tomllib.loads(file_of(run, CONFIG).read_text(encoding="utf-8"))
    if results.folder.name == OUT and (origin := _Origin.of(results.folder.parent)):
        settings["reviews"] = [x for x in settings["reviews"] if x != origin.results]
    if lost := [x for x in (settings["data"], *settings["reviews"]) if not os.path.exists(x)]:
        raise TaxasieveError(
            f"{run} learnt from {listing(lost, 3)}, which is no longer there. Bring it back, or "
            "name its new place to `taxasieve train`, with --previous and --reviews."
        )
    if targets := settings.get("detector", {}).get("targets"):
        changes = class_changes(Decisions(results.folder))
        settings["detector"]["targets"] = [changes.get(name) or name for name in targets]
    return settings


def _begin_results(earlier: ResultsFolder, folder: Path) -> None:
    """Start the new model's results, with the ids, sample names and measuring of the `earlier`."""
    model, was = open_model(folder / RUN), earlier.manifest
    options = ReadOptions(was.specimen, was.sample, time=was.time)
    given = was.inputs, options, 1, 1, was.embedded, was.measuring, model.manifest
    job = Job(folder / OUT, model, *given, continued_prefixes(earlier, was.inputs))
    stored = job.stored_manifest()
    job.claim(overwrite=stored is not None and stored.model_fingerprint != model.fingerprint)


def _require_every_image(earlier: ResultsFolder, now: ResultsFolder) -> None:
    """Images may have left since `predict` last looked."""
    tables = (answered(each).group_by("sample").len().collect() for each in (earlier, now))
    before, after = (Counter(dict(each.rows())) for each in tables)
    if sizes := before - after:
        raise TaxasieveError(
            f"{sizes.total():,} image(s) of {listing(sizes, 3)} are no longer where "
            f"{earlier.folder} found them. {_BRING_BACK}"
        )
