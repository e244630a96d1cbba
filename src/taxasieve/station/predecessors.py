"""The results folders whose series a station continues, after `--after`."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import atomic
from taxasieve.core.manifests import MANIFEST
from taxasieve.counting.counts import model_name
from taxasieve.station import record
from taxasieve.store.record import group_of
from taxasieve.store.results import ResultsFolder, ResultsManifest


def take_over(earlier: Path, folder: Path) -> None:
    """Continue another model's series and alerts, and leave its bins to it."""
    if record.path_of(folder).exists():
        _relocate(earlier, folder)
        return
    if not record.path_of(earlier).exists():
        raise TaxasieveError(
            f"`watch` has not run on {earlier}. Run it there once, or check --after."
        )
    groups = set(map(group_of, ResultsManifest.load(earlier).parts))
    scratch = folder / ".taking-over"
    shutil.rmtree(scratch, ignore_errors=True)
    with record.opened(earlier, write=False) as db:
        if record.column(db, "SELECT count(*) FROM due")[0]:
            raise TaxasieveError(
                f"{earlier} has samples still to count. Run its `watch` once more."
            )
        with atomic(record.path_of(scratch)) as copy:
            shutil.copyfile(record.path_of(earlier), copy)
    with record.opened(scratch) as db:
        record.set_fact(db, "skipped", sorted({*groups, *(record.fact(db, "skipped") or ())}))
        db.execute("DELETE FROM members")
        db.execute("DELETE FROM facts WHERE name IN ('audits', 'basis', 'revision')")
    _relocate(earlier, scratch)
    record.path_of(folder).parent.mkdir(exist_ok=True)
    record.path_of(scratch).replace(record.path_of(folder))
    shutil.rmtree(scratch)


def _relocate(earlier: Path, folder: Path) -> None:
    """Note the present place of `earlier`, which may have moved since it counted its samples."""
    model = model_name(ResultsManifest.load(earlier))
    with record.opened(folder) as db:
        for number, layout in record.layouts(db).items():
            if layout["model"] == model and not os.path.exists(layout["folder"]):
                moved = json.dumps(layout | {"folder": str(earlier)})
                db.execute(
                    "UPDATE OR IGNORE layouts SET value = ? WHERE layout = ?", (moved, number)
                )


def predecessors(folder: Path) -> Iterator[ResultsFolder]:
    """The folders that counted samples of this station's series, the latest first.

    Each has only the parts that it had when it was succeeded.
    """
    with record.opened(folder, write=False) as db:
        if not (skipped := set(record.fact(db, "skipped") or ())):
            return
        layouts = record.layouts(db)
        own = f"SELECT sample FROM members WHERE sample NOT NULL AND {record.OWN_PART}"
        query = f"SELECT DISTINCT layout FROM samples WHERE sample NOT IN ({own})"
        used = record.column(db, f"{query} ORDER BY layout DESC")
    for name, model in {layouts[n]["folder"]: layouts[n]["model"] for n in used}.items():
        if (place := Path(name)) == folder:
            continue
        manifest = ResultsManifest.load(place) if (place / MANIFEST).exists() else None
        if manifest and manifest.model_fingerprint[:8] == model[-8:]:
            parts = [part for part in manifest.parts if group_of(part) in skipped]
            yield ResultsFolder.unlisted(place, manifest.model_copy(update={"parts": parts}))
        else:
            log.warning(
                f"The results of the model {model} are no longer in {place}, so its samples stay "
                "as they were last counted. If it was moved, give its new place with --after."
            )
