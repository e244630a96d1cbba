"""From reviewed results to a model that has learnt the review, and to that model's counts."""

import os
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from taxasieve.api.count import count
from taxasieve.api.predict import predict
from taxasieve.api.train import train
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath, write_text
from taxasieve.core.locks import locked
from taxasieve.core.manifests import MANIFEST
from taxasieve.core.outputs import Output, file_of
from taxasieve.formats.tables.origins import Table
from taxasieve.prediction.model_folder import open_model
from taxasieve.store.results import ResultsFolder, open_results
from taxasieve.store.review.handover import hand_over, has_own_work, reused_names, revision_of
from taxasieve.store.review.reviewed import is_run, open_reviewed
from taxasieve.training.run.run_folder import CONFIG

RUN, OUT, COUNTS, _ORIGIN = "run", "out", "counts.csv", "update.json"


class _Origin(BaseModel):
    """The results that an update was made from, and the revision of their review."""

    results: str
    revision: int
    finished: bool = False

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
    earlier, folder = open_reviewed(Path(results)), Path(output).resolve()
    _require_suitable(earlier, folder)
    previous, inputs = _run_of(earlier, run), _inputs_of(earlier)
    origin = _Origin(results=str(earlier.folder), revision=revision_of(earlier))
    with locked(folder, "update"):
        resumes = _claim(folder, origin, overwrite)
        if not (resumes and (folder / RUN / "metrics.json").exists()):
            train(
                None,
                folder / RUN,
                config=_settings(previous, earlier),
                reviews=earlier.folder,
                previous=previous,
                threads=threads,
                overwrite=True,
            )
        with Output(folder / OUT).writing():
            hand_over(earlier, folder / OUT)
        manifest = earlier.manifest
        summary = predict(
            folder / RUN,
            inputs,
            folder / OUT,
            sample=manifest.sample,
            specimen=manifest.specimen,
            time=manifest.time,
            embed=manifest.embedded,
            measure=manifest.measuring.sizes,
            pixel_size=manifest.measuring.pixel_size,
            threads=threads,
            overwrite=not resumes,
        )
        now = open_results(folder / OUT)
        if gone := sorted({*earlier.samples["sample"]} - {*now.samples["sample"]}, key=str):
            log.warning(
                f"The images of {listing(gone, 3)} have left the inputs, so those samples keep the "
                "earlier model's counts. The column `model` tells them apart."
            )
        counts = count(
            [earlier.folder, now.folder] if gone else now.folder,
            folder / COUNTS,
            samples=samples,
            taxa=taxa,
            by=by,
            page=True,
            models="last" if gone else None,
            overwrite=True,
        )
        origin.finished = True
        write_text(folder / _ORIGIN, origin.model_dump_json(indent=1))
    new = [name for name in now.manifest.classes if name not in manifest.classes]
    return {"predict": summary, "count": counts, "new_classes": new}


def _require_suitable(results: ResultsFolder, folder: Path) -> None:
    results.require_model("`update`")
    if is_run(results):
        raise TaxasieveError(
            "`update` takes the folder that `predict` wrote. To learn the corrections to a run, "
            "use `taxasieve train -o run2 --reviews RUN --previous RUN`."
        )
    if not revision_of(results):
        raise TaxasieveError(
            f"Nothing has been labelled in {results.folder}. Run `taxasieve review` on it first."
        )
    if reused := reused_names(results):
        raise TaxasieveError(
            f"In this review, {listing(reused)} first meant one class and now means another, which "
            "a new model would mix up. Press C in `taxasieve review`, and choose an unused name."
        )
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


def _inputs_of(results: ResultsFolder) -> list[str]:
    if not (present := list(filter(os.path.exists, inputs := results.manifest.inputs))):
        raise TaxasieveError(
            f"The images are no longer in {listing(inputs, 3)}. Bring them back, or run "
            "`taxasieve predict` on their new place with the same output."
        )
    return present


def _claim(folder: Path, origin: _Origin, overwrite: bool) -> bool:
    """Note what the folder is being made from. True if it holds the start of this very update."""
    if (before := _Origin.of(folder)) is None:
        if any(folder.glob("[!.]*")):
            raise TaxasieveError(f"{folder} is in use for something else. Choose another output.")
    elif (folder / OUT / MANIFEST).exists() and has_own_work(folder / OUT, before.revision):
        raise TaxasieveError(
            f"{folder / OUT} has been reviewed further, and that work would be lost. Update from "
            "there, into another output."
        )
    elif before.finished and not overwrite:
        raise TaxasieveError(f"{folder} already exists. Choose another output, or add --overwrite.")
    if before != origin:
        (folder / RUN / "metrics.json").unlink(missing_ok=True)
    write_text(folder / _ORIGIN, origin.model_dump_json(indent=1))
    return before == origin


def _settings(run: Path, results: ResultsFolder) -> dict[str, Any]:
    """Those of the run. A review that these results took over from another is learnt only once."""
    settings = tomllib.loads(file_of(run, CONFIG).read_text(encoding="utf-8"))
    if results.folder.name == OUT and (origin := _Origin.of(results.folder.parent)):
        settings["reviews"] = [x for x in settings.get("reviews", ()) if x != origin.results]
    return settings
