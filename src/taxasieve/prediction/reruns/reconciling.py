"""Settles what remains of earlier results, so that each image counts once, wherever it lies.

An image that is found again, under any id, counts where it is now. One whose file has gone keeps
its record, since raw data is moved to archives. Whatever changes a count gets a warning.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from taxasieve.core.errors import listing, log
from taxasieve.core.files import digest
from taxasieve.prediction.reruns import mending
from taxasieve.prediction.reruns.archived import Archived, Notes, named_samples
from taxasieve.prediction.reruns.fates import ID, Fates, fates
from taxasieve.store.migrations import supply_hashes
from taxasieve.store.record import group_of, is_bin, notes_of
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.following import anchor_audits


@dataclass
class Remains:
    """What is left of the earlier results after a rerun."""

    # From each earlier part that still counts, to its name now. It changes if rows had to.
    parts: dict[str, str] = field(default_factory=dict)
    # Whether any image has another id or sample than it had.
    moved: bool = False


def reconcile(
    results: ResultsFolder,
    before: Sequence[str],
    current: Sequence[str],
    gone_inputs: Collection[str],
) -> Remains:
    """Compare the parts that counted `before` with those that stand for the inputs now.

    No earlier part is changed, so after a crash this can be done again.
    """
    archived, now = set(results.manifest.archived), set(current)
    standing = set(before) - archived
    fresh = _notes(results, [name for name in current if name not in standing and before])
    left = _notes(results, [name for name in before if name in standing and name not in now])
    remains = Remains({name: name for name in before if name not in now})
    bins = {group_of(name): name for name, notes in fresh.items() if is_bin(name, notes)}
    _settle_bins(results, remains, bins)
    fresh = {name: notes for name, notes in fresh.items() if group_of(name) not in bins}
    left = {n: notes for n, notes in left.items() if n in remains.parts and not is_bin(n, notes)}
    shelved = [name for name in remains.parts if name in archived]
    if not (left or (fresh and shelved)):
        return remains

    found = fates(results, list(left), shelved, list(fresh), current)
    earlier = left | _notes(results, shelved)
    kept = Archived(results, found, earlier, fresh, current, standing)
    kept.drop_unlisted({digest(name) for name in gone_inputs})
    touched = [name for name in earlier if name in left or kept.concerns(name)]
    anchor_audits(results.named(touched))
    _supply_hashes(results, found)
    unread = found.found.filter("read", ~pl.col("read_now"))
    _tell(found, mending.mend_rows(results, unread))
    for name, renamed in kept.write(touched).items():
        if renamed:
            remains.parts[name] = renamed
        else:
            del remains.parts[name]
    _tell_of_lost_volumes(results, remains, left, fresh)
    remains.moved = bool(found.moved.height or kept.homes)
    return remains


def _notes(results: ResultsFolder, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    return dict(zip(names, results.named(names).notes, strict=True))


def _settle_bins(results: ResultsFolder, remains: Remains, fresh: Mapping[str, str]) -> None:
    """A bin's fresh part takes the place of its earlier one."""
    parts, classes, kept = results.folder / "parts", len(results.manifest.classes), []
    for name in [name for name in remains.parts if group_of(name) in fresh]:
        del remains.parts[name]
        if mending.mend_bin(parts / name, parts / fresh[group_of(name)], classes):
            kept += [row[0] for row in notes_of(parts / name)["samples"]]
    if kept:
        log.warning(
            f"Some files of {listing(kept, 3)} are gone or cut short. The earlier results are kept."
        )


def _supply_hashes(results: ResultsFolder, found: Fates) -> None:
    """Decisions follow an image by its hash, so give them the hashes that earlier rows lack."""
    bare = found.moved.filter(pl.col("pixel_hash").is_null()).drop_nulls("pixel_hash_now")
    if bare.is_empty() or not (store := Decisions(results.folder)).path.exists():
        return
    ids = results.named(bare["part"].unique().cast(pl.String)).scan().select("id", key=ID)
    hashes = bare.select(key="id", pixel_hash="pixel_hash_now")
    with store.transaction(write=True) as db:
        supply_hashes(db, ids.join(hashes.lazy(), "key").collect())


def _tell(found: Fates, mended: int) -> None:
    steps = found.moved.group_by("sample", "sample_now", maintain_order=True).len()
    if (steps := steps.filter(pl.col("sample") != pl.col("sample_now"))).height:
        named = [f"{size:,} from '{old}' to '{new}'" for old, new, size in steps.head(3).rows()]
        log.warning(
            f"Images have moved to another sample: {', '.join(named)}"
            f"{' and more' * (steps.height > 3)}. They count only there, and keep their decisions."
        )
    copies = found.found.filter("copy", pl.col("sample") == pl.col("sample_now"))
    if len(within := copies["sample"]):
        log.warning(
            f"{len(within):,} image(s) of {listing(within.unique(maintain_order=True), 3)} were "
            "copies of others and have gone, so they no longer count."
        )
    if len(replaced := found.replaced["sample"]):
        log.warning(
            f"{len(replaced):,} file(s) of {listing(replaced.unique(maintain_order=True), 3)} now "
            "hold other images, which count in place of the earlier ones."
        )
    if mended:
        log.warning(f"The files of {mended:,} listed image(s) have gone. Their answers are kept.")


def _tell_of_lost_volumes(
    results: ResultsFolder, remains: Remains, left: Notes, fresh: Notes
) -> None:
    lost = named_samples(left.values(), measured=True) & named_samples(fresh.values())
    lost -= named_samples(fresh.values(), measured=True)
    if lost:
        lost -= named_samples(results.named(remains.parts.values()).notes, measured=True)
    if lost:
        log.warning(
            f"The files of {listing(sorted(lost), 3)} no longer give a volume. Bring back any that "
            "were archived, or give the volume in a sample table."
        )
