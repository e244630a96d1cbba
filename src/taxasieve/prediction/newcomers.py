"""Groups the unfamiliar individuals of some results, so that a new taxon shows as one thing.

The constants were chosen with `benchmarks.open_world.announcements --dev`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

from taxasieve.store.individuals import answered
from taxasieve.store.pooling import INDIVIDUAL, mean_scores
from taxasieve.store.record import sketches_of
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.image_labels import GROUP, read_log

# An individual takes part from this chance of being new, and a group is announced from this size.
_LIKELY, _FEWEST = 0.4, 15
# To bound the time, the groups are formed from a sample, and the others join the nearest.
_MOST_CLUSTERED, _FEWEST_CLUSTERED, _MOST_GROUPS = 2000, 5, 10
# A group is there from its third individual, since one or two may be strays.
_FIRST, _TYPICAL = 3, 10
# It is named once a person has labelled half of it, or this many.
_NAMED = 50
# In the order of the groups, one that grows counts as this many times its size.
_URGENCY = 3
# It grows if the last month has this many, this many times its share of the month before, and no
# fewer on each sampled day.
_MONTH, _FEWEST_LATELY, _GROWTH = timedelta(days=30), 8, 1.5


@dataclass(frozen=True)
class NewGroup:
    """Look-alikes of no known class. `ids` has one for each individual, the most typical first.

    `taken_for` is the name that the model gave most of them. The days are None without times.
    """

    number: int
    ids: pl.Series
    taken_for: str
    since: date | None
    last: date | None
    growing: bool
    # Whether its last member is from over a month before the newest sample.
    gone: bool

    def facts(self) -> dict[str, object]:
        """As summary.json has it."""
        return {
            "group": self.number,
            "individuals": len(self.ids),
            "since": self.since and self.since.isoformat(),
            "last": self.last and self.last.isoformat(),
            "growing": self.growing,
            "taken_for": self.taken_for,
            "typical": self.ids.head(_TYPICAL).to_list(),
        }

    @property
    def story(self) -> str:
        since = f" since about {self.since}" if self.since else ""
        trend = ", and growing" if self.growing else f", last on {self.last}" if self.gone else ""
        size = f"{len(self.ids):,} individuals"
        return f"{size}{since}{trend}, most often taken for {self.taken_for}."


def new_groups(results: ResultsFolder) -> list[NewGroup]:
    """The largest come first, and growing ones count for more. A named group is no longer new."""
    if (spread := results.manifest.sketch_spread) is None:
        return []
    sampled = results.samples.lazy().select(pl.col("sample").fill_null(""), sampled="time")
    every = answered(results).join(sampled, "sample", "left", maintain_order="left")
    every = every.with_columns(day=pl.coalesce("time", "sampled").dt.date())
    likely = every.filter(pl.col("unfamiliar") > _LIKELY, pl.col("sketch").is_not_null())
    columns = "id", "sample", "specimen", "day", "prediction", "sketch"
    rows = likely.select(columns).collect(engine="streaming").sort("id")
    if (rows := rows.filter(INDIVIDUAL.is_first_distinct())).height < _FEWEST:
        return []
    days = every.group_by("day").len().drop_nulls().collect(engine="streaming")
    groups = [rows[members] for members in _clusters(sketches_of(rows), spread)]
    said = read_log(Decisions(results.folder))
    labels = map(said.history.applied, (said.decisions, said.marks.filter(source=GROUP)))
    named = pl.concat(each.drop_nulls("label")["id"] for each in labels).implode()
    groups = [each for each in groups if each["id"].is_in(named).sum() < min(len(each) / 2, _NAMED)]
    growing = [_is_growing(group["day"].drop_nulls(), days) for group in groups]
    order = sorted(range(len(groups)), key=lambda k: -groups[k].height * _URGENCY ** growing[k])
    first, newest = enumerate(order[:_MOST_GROUPS], 1), days.select(pl.max("day")).item()
    return [_described(number, groups[k], growing[k], newest) for number, k in first]


def _clusters(sketches: np.ndarray, spread: float) -> Iterator[np.ndarray]:
    """Each group's rows, the most typical first. They lie as close as those of a known class."""
    from scipy.cluster.hierarchy import fcluster, linkage  # `predict` loads SciPy only for this.

    some = np.random.default_rng(0).permutation(len(sketches))[:_MOST_CLUSTERED]
    # Between unit vectors, half the squared distance is the cosine distance.
    tree = linkage(sketches[some], "average", "sqeuclidean")
    codes = fcluster(tree, 2 * spread, "distance") - 1
    if not len(large := np.flatnonzero(np.bincount(codes) >= _FEWEST_CLUSTERED)):
        return
    # The product with a group's mean is the mean cosine to its members.
    likeness = sketches @ mean_scores(codes, sketches[some])[large].T
    homes = np.where(likeness.max(1) >= 1 - spread, large[likeness.argmax(1)], -1)
    homes[some] = codes
    for column, code in enumerate(large):
        if len(members := np.flatnonzero(homes == code)) >= _FEWEST:
            yield members[np.argsort(-likeness[members, column], kind="stable")]


def _is_growing(seen: pl.Series, days: pl.DataFrame) -> bool:
    """`seen` has the day of each member, and `days` the `len` of all that each `day` holds."""
    if seen.is_empty():
        return False
    day = pl.col("day")
    start = days.select(day.max() - _MONTH).item()
    if (lately := int((seen > start).sum())) < _FEWEST_LATELY:
        return False
    if (earlier := days.filter(day <= start)).is_empty():
        return False
    # After a gap in the series, it is compared with the last month that was sampled.
    earlier = earlier.filter(day > day.max() - _MONTH)
    before, recent = int(seen.is_in(earlier["day"].implode()).sum()), days.filter(day > start)
    larger = lately / int(recent["len"].sum()) > _GROWTH * before / int(earlier["len"].sum())
    return larger and lately / recent.height >= before / earlier.height


def _described(number: int, members: pl.DataFrame, growing: bool, newest: date | None) -> NewGroup:
    days = members["day"].drop_nulls().sort()
    since, last = (days[_FIRST - 1], days[-1]) if len(days) >= _FIRST else (None, None)
    name = members["prediction"].mode().sort()[0]
    gone = bool(last and newest and last <= newest - _MONTH)
    return NewGroup(number, members["id"], name, since, last, growing, gone)


def announcement(groups: list[NewGroup]) -> str:
    """Sentences on the first few of some groups."""
    named = " ".join(f"Group {each.number}: {each.story}" for each in groups[:3])
    return (
        f"Something new is here: {len(groups)} group(s) of look-alikes differ from the training "
        f"images. {named} Name them in `taxasieve review`, and then run `taxasieve update`."
    )
