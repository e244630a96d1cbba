"""Specimens that a part of the file names, or the folder, tells apart."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from taxasieve.formats.naming import capture
from taxasieve.store.pooling import numbered
from taxasieve.training.data.repeated_views.likeness import Likeness, is_nearer, random_partners
from taxasieve.training.data.repeated_views.patterns import FOLDER, patterns_for, with_folder
from taxasieve.training.data.splits import FEWEST_TO_JUDGE

_MOST_PAIRS, _DRAWS, _MOST_NAMES = 400, 8, 5000
# A name is a specimen's only if this share of the images have theirs in common with another,
# or the second share where the names end as those of views do.
_LEAST_SHARED, _LEAST_SHARED_VIEWS = 0.25, 0.02
# A usual specimen has no more images than this. Larger groups are samples, or subtaxa.
_MOST_IMAGES = 100
# The frames of a film lie this near. Views from several sides need not, but they are few, and their
# names end in few ways.
_NEAR, _FEW_VIEWS, _FEW_ENDINGS = 0.25, 6, 12
_MARGIN = 0.1
# For counting, the organisms' forms must be nearer than chance by that margin too. And the images
# must lie this near, unless every animal has the same few views.
_VERY_NEAR = 0.2
# Joining pieces needs no evidence of its own while it lowers the count by no more than this share.
_FEW_JOINED = 0.1
_CHANCE = np.full(10 * _MOST_PAIRS, 0.5)
_PARENT = pl.col("id").str.extract(r"([^/]*)/[^/]*$")


@dataclass(frozen=True)
class Naming:
    """A candidate rule for specimens: the groups that a regex makes of `items` by their ids."""

    pattern: str
    items: pl.DataFrame
    takes_folder: bool = False

    @cached_property
    def named(self) -> pl.DataFrame:
        """The items that it fits, sorted by their `group`: one for each class, sample and name."""
        table = self.items.with_columns(name=capture(self.items["id"], self.pattern, "specimen"))
        table = table.drop_nulls("name")
        group = numbered(table.select(pl.struct("class", "sample", "name"))[:, 0])
        return table.with_columns(group=group).sort("group", maintain_order=True)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.named["group"].to_numpy())

    @cached_property
    def is_regular(self) -> bool:
        """Whether nearly all groups are of one size."""
        return bool((self.sizes == np.median(self.sizes)).mean() >= 0.8 and self.sizes.mean() > 1.5)

    @cached_property
    def is_unique(self) -> bool:
        """Whether a name keeps to one class, as an animal does and a sample does not."""
        return self.named.n_unique(["sample", "name"]) >= 0.97 * len(self.sizes)

    @cached_property
    def spans_folders(self) -> bool:
        """Whether a group's images lie in folders of different names, such as one for each view."""
        return self.named.select("group", _PARENT).n_unique() > len(self.sizes)

    def is_plausible(self) -> bool:
        shared = self.sizes[self.sizes > 1].sum() / self.items.height
        if shared < _LEAST_SHARED_VIEWS or (shared < _LEAST_SHARED and not self._has_few_views()):
            return False
        # A name that only repeats the sample's is no animal's.
        finer = len(self.sizes) > self.named.n_unique(["class", "sample"])
        enough = len(self.sizes) >= FEWEST_TO_JUDGE * self.named["class"].n_unique()
        return bool(finer and enough and np.median(self.sizes) <= _MOST_IMAGES)

    def neighbours(self, likeness: Likeness) -> tuple[np.ndarray, np.ndarray]:
        """Some groups, and how far each lies from the next of its class, over a few pairs."""
        starts = self.sizes.cumsum() - self.sizes
        rows, classes = self.named["row", "class"].to_numpy().T
        groups = _spread(np.flatnonzero(np.diff(classes[starts]) == 0))
        rng = np.random.default_rng(0)
        first, second = (
            rows[starts[each] + rng.integers(self.sizes[each], size=(_DRAWS, len(each)))].ravel()
            for each in (groups, groups + 1)
        )
        return groups, likeness.distances(first, second).reshape(_DRAWS, -1).mean(0)

    def within(self, likeness: Likeness, most: int = _MOST_PAIRS) -> np.ndarray:
        """The distances of some pairs of images that share a group."""
        rows, groups = self.named["row", "group"].to_numpy().T
        partners = random_partners(groups)
        # In a group of two, each pair would count twice.
        some = _spread(np.flatnonzero(partners > np.arange(len(rows))), most)
        return likeness.distances(rows[some], rows[partners[some]])

    def shows_animals(self, likeness: Likeness) -> bool:
        """Whether the images of a group are more alike than those of neighbouring groups."""
        within = self.within(likeness)
        # Most patterns fail here, which spares reading the neighbours' images.
        if not is_nearer(within, _CHANCE, _MARGIN / 2, 0):
            return False
        between = self.neighbours(likeness)[1]
        if self._has_few_views():
            return is_nearer(within, between, _MARGIN, 2.5 if self.is_regular else 4)
        return is_nearer(within, between, _MARGIN, 2) and within.mean() <= _NEAR

    @cached_property
    def _endings(self) -> set[str]:
        matches = map(re.compile(self.pattern).search, self.named["id"][:_MOST_NAMES])
        return set(map(_ending, filter(None, matches)))

    def _has_few_views(self) -> bool:
        few = np.quantile(self.sizes, 0.9) <= _FEW_VIEWS and len(self._endings) <= _FEW_ENDINGS
        return bool(few and (self.is_unique or self.is_regular))

    def _has_fixed_views(self) -> bool:
        """Pairs, or a few views that have names. The numbers 1 to 5 may as well count animals."""
        numbers = any(re.search(r"\d", ending) for ending in self._endings)
        return bool(self.is_regular and np.median(self.sizes) <= (2 if numbers else _FEW_VIEWS))

    def _wholes(self, finer: "Naming") -> pl.DataFrame:
        """Each `group` of a finer naming, with the groups of this one that have its images."""
        both = finer.named.join(self.named.select("row", whole="group"), "row")
        return both.select("group", "whole").unique().sort("group")

    def holds(self, finer: "Naming") -> bool:
        """Whether each of the finer groups lies wholly within one of this naming's."""
        groups = self._wholes(finer)["group"]
        return len(groups) == groups.n_unique() == len(finer.sizes)

    def between_pieces(self, finer: "Naming", likeness: Likeness) -> np.ndarray:
        """The distances of some finer groups that it joins."""
        groups, distances = finer.neighbours(likeness)
        whole = self._wholes(finer)["whole"].to_numpy()
        return np.asarray(distances[whole[groups] == whole[groups + 1]])

    def joins_pieces_of(self, finer: "Naming", likeness: Likeness) -> bool:
        """Whether it joins groups of one animal, as from two cameras or in a broken track."""
        if not self.holds(finer) or self.is_unique < finer.is_unique:
            return False
        pieces = self._wholes(finer)["whole"].value_counts()["count"].to_numpy()
        if pieces.mean() > 2 and pieces.max() > 4:  # That is a sample's name.
            return False
        return is_nearer(self.between_pieces(finer, likeness), _CHANCE, _MARGIN, 1)

    @property
    def rule(self) -> str:
        """The pattern as --specimen needs it."""
        if self.is_unique or self.takes_folder:
            return self.pattern
        return with_folder(self.pattern, skipped=self.spans_folders)

    def can_count(self, finest: "Naming", likeness: Likeness) -> bool:
        """Whether new files may be counted by it, which takes far more evidence than a split does.

        The organisms of one slide share their light and focus, and may share a size or a stage.
        """
        # Any folder would fit such a rule, and in new files each folder is a sample of its own.
        if self.takes_folder or self.spans_folders:
            return False
        if not (self.is_unique or (self._has_few_views() and self._has_a_folder_a_class())):
            return False
        if not self._has_fixed_views() and self.within(likeness).mean() > _VERY_NEAR:
            return False
        forms = likeness.of_forms
        if len(self.sizes) < (1 - _FEW_JOINED) * len(finest.sizes) and not is_nearer(
            self.between_pieces(finest, forms), _CHANCE, _MARGIN, 2
        ):
            return False
        return is_nearer(self.within(forms, 3 * _MOST_PAIRS), _CHANCE, _MARGIN, 4)

    def _has_a_folder_a_class(self) -> bool:
        """Whether the folder tells apart the animals of different classes that share a name."""
        return self.named.select("sample", "name", _PARENT).n_unique() == len(self.sizes)


def _ending(match: re.Match[str]) -> str:
    """What is left of a file's name without the parts that name the specimen."""
    path = match.string
    for group in range(match.re.groups, 0, -1):
        if match[group]:
            path = path[: match.start(group)] + path[match.end(group) :]
    return path.rpartition("/")[2]


def _spread(positions: np.ndarray, most: int = _MOST_PAIRS) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(positions)[:most])


def _plausible_namings(items: pl.DataFrame) -> Iterator[Naming]:
    for pattern in patterns_for(items["id"].to_list()):
        if (naming := Naming(pattern, items)).is_plausible():
            yield naming
        # A subfolder may be a view, or a sample in which the names start anew.
        if (
            naming.spans_folders
            and (own := Naming(with_folder(pattern), items, True)).is_plausible()
        ):
            yield own
    if (naming := Naming(FOLDER, items, True)).is_plausible():
        yield naming


def find_namings(items: pl.DataFrame, likeness: Likeness) -> list[Naming]:
    """A finest naming whose groups look like animals, and then any that join their pieces.

    Several may cross, as an animal's frames from one camera and its cameras at one frame do. Then
    the one wins that ends up holding the others, or else the one whose images are most alike.
    """
    chains: list[list[Naming]] = []
    for naming in sorted(_plausible_namings(items), key=lambda each: -len(each.sizes)):
        held = [chain for chain in chains if naming.holds(chain[0])]
        for chain in held:
            if naming.joins_pieces_of(chain[-1], likeness):
                chain.append(naming)
        if not held and naming.shows_animals(likeness):
            chains.append([naming])

    def merit(chain: list[Naming]) -> tuple[int, float]:
        held = sum(chain[-1].holds(other[0]) for other in chains)
        return held, -chain[0].within(likeness).mean()

    return max(chains, key=merit, default=[])
