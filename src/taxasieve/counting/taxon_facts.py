"""Carries the user's taxon table over to the rows of a count, through renames, merges and ranks."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.counting.outputs.tables import MILLILITRES
from taxasieve.counting.taxa import DROPPED, Taxa
from taxasieve.formats.tables.counting.count_tables import ALERTS, CHOSEN, EVERY, TAXON_FACTS
from taxasieve.formats.tables.counting.mass_equations import EQUATION
from taxasieve.store.items import UNFAMILIAR

Facts = dict[str, Any]

_NAMING = ("scientific_name", "scientific_name_id", "kingdom", "taxon_rank")
# What an individual keeps, whichever row it is counted in.
_MASSES = ("carbon_pg", "carbon_equation", *EQUATION)
_FACTORS = ("cells_per_image", "living", "carbon_share", *_MASSES)
_MILLILITRES = MILLILITRES | {"cells_per_l": MILLILITRES["per_l"]}
_SCHEMA = pl.Schema(
    {
        **{name: kind for name, kind in TAXON_FACTS.items() if name not in ALERTS},
        **dict.fromkeys(("group", "alert_on"), pl.String()),
        # `living` takes a taxon for alive where `said_to_live` is null.
        **dict.fromkeys(("grouped", "said_to_live"), pl.Boolean()),
        "alert_level": pl.Float64(),
    }
)


class TaxonFacts:
    """`given` is the taxon table. Its rows may be under any name that a class has had."""

    def __init__(self, taxa: Taxa, given: pl.DataFrame) -> None:
        self._taxa = taxa
        self._groups = {taxa.today[label]: group for label, group in (taxa.groups or {}).items()}
        self._given = {row["label"]: _filled(row) for row in given.iter_rows(named=True)}
        self._defaults = self._given.pop(EVERY, {})
        # For each class of today, the rows about it. One under today's name comes first.
        rows: dict[str, dict[str, Facts]] = defaultdict(dict)
        for label in sorted(self._given, key=lambda name: name in taxa.renamed):
            rows[taxa.renamed.get(label, label)][label] = self._given[label]
        lost = [name for name, row in rows.pop(DROPPED, {}).items() if "alert_on" in row]
        unwatched = f"No alert is raised for {listing(lost)}, which a review has dropped."
        self.warnings = [unwatched] if lost else []
        # Any debris or animal that the user forgot would get a protist's carbon.
        if {self._defaults.pop(key, "none") for key in _MASSES} != {"none"}:
            self.warnings.append(
                f"The row {EVERY} of the taxon table gives no carbon or mass. Each taxon needs its "
                "equation in a row of its own."
            )
        for name, own in rows.items():
            if earlier := [label for label in own if label != name]:
                log.info(f"What the taxon table says of {listing(earlier)} goes to '{name}'.")
        self._classes = {name: self._merged(name, own) for name, own in rows.items()}
        if any("a" in row for row in self._given.values()) and (massless := self._massless()):
            self.warnings.append(
                f"The taxon table has no mass equation for {listing(massless)}, so a sum of masses "
                "lacks those. Give each one, or mark it as not living."
            )

    def _massless(self) -> list[str]:
        """The living taxa of which neither their own row nor their group's gives a mass."""
        taxa = self._taxa
        rows = ((taxa.today[label], self._of_label(label, taxa)) for label in taxa.labels)
        lacking = (name for name, row in rows if row["living"] and row.keys().isdisjoint(_MASSES))
        return [name for name in dict.fromkeys(lacking) if name != UNFAMILIAR]

    def _merged(self, name: str, rows: dict[str, Facts]) -> Facts:
        """One class's facts from those of the classes that became it."""
        facts = {key: value for row in reversed(rows.values()) for key, value in row.items()}
        classes = self._taxa.labels[: self._taxa.classes]
        parts = {*rows, *(label for label in classes if self._taxa.today[label] == name)}
        # A merged class is more than any one of its parts, so it has only what all are called.
        for keys in (_NAMING, ("life_stage",)):
            if keys[0] in rows.get(name, {}) and name not in self._taxa.renamed:
                facts |= {key: rows[name].get(key) for key in keys}
            elif len(parts) > 1 and not _agreed(
                [rows.get(part, {}).get(keys[0]) for part in parts]
            ):
                facts |= dict.fromkeys(keys)
        facts = {key: value for key, value in facts.items() if value is not None}
        return facts | self._lowest_level(name, rows, facts)

    def _lowest_level(self, name: str, rows: dict[str, Facts], merged: Facts) -> Facts:
        levels = {label: row for label, row in rows.items() if "alert_on" in row}
        if len({(row["alert_on"], row["alert_level"]) for row in levels.values()}) < 2:
            return {}
        units = {row["alert_on"] for row in levels.values()}
        if "per_m2" in units and len(units) > 1:
            raise TaxasieveError(
                f"{listing(levels)} are now one class, '{name}', but have alert levels both per "
                "area and per volume. Keep one of them in the taxon table."
            )
        cells = (self._defaults | merged).get("cells_per_image") or 1

        def strictness(label: str) -> float:
            unit, level = levels[label]["alert_on"], levels[label]["alert_level"]
            return float(level / _MILLILITRES.get(unit, 1) / (cells if "cells" in unit else 1))

        lowest = min(levels, key=strictness)
        log.warning(
            f"{listing(levels)} are now one class, '{name}', but have different alert levels. The "
            f"lowest is used, that of '{lowest}'. For another, keep only that in the taxon table."
        )
        return {key: levels[lowest][key] for key in ("alert_on", "alert_level")}

    def groups(self) -> dict[str, str]:
        """Each label's value in the user's own column. One that has none keeps its name."""
        rows = {
            name: self._usual(name) | self._classes.get(name, {})
            for name in self._taxa.today.values()
        }
        return {
            label: name and rows[name].get(CHOSEN, name) for label, name in self._taxa.today.items()
        }

    @property
    def asked(self) -> list[str]:
        """The rows of the count that the table says something about."""
        return list(dict.fromkeys(self._groups.get(name, name) for name in self._classes))

    @property
    def watched(self) -> dict[str, str]:
        """The classes with an alert level of their own that a rank hides, each with its group."""
        return {
            name: group
            for name, group in self._groups.items()
            if name not in self._groups.values() and "alert_on" in self._classes.get(name, {})
        }

    def table(self, taxa: Taxa) -> pl.DataFrame:
        """A row for each of `taxa.rows`, with its `group`, `alert_level` and `alert_on` column.

        A group's factors are its members' if they agree. If not, it is converted by members.
        """
        labels = [self._of_label(label, taxa) for label in taxa.labels]
        members = defaultdict(list)
        for row in labels:
            members[row["group"]].append(row)
        shown = taxa.rows.filter(grouped=taxa.groups is not None)["label"]
        groups = [self._of_group(name, members[name]) for name in shown] if taxa.groups else []
        bare = [
            row["label"]
            for row in groups or labels
            if row.get("alert_on") == "cells_per_l"
            and any("cells_per_image" not in each for each in members[row["label"]])
        ]
        if bare:
            raise TaxasieveError(
                f"The alert level of {listing(bare)} is in cells, but cells_per_image is not given "
                "for it, or for all its members. Fill that in: 1 for single cells, more for chains."
            )
        return pl.DataFrame([*labels, *groups], _SCHEMA)

    def _usual(self, name: str) -> Facts:
        """The row of defaults. What is unfamiliar is no taxon, so it takes no name or level."""
        return {k: v for k, v in self._defaults.items() if name != UNFAMILIAR or k in _FACTORS}

    def _of_label(self, label: str, taxa: Taxa) -> Facts:
        """Its own row comes first, then its class's, its group's and the row of defaults."""
        name, group = taxa.today[label], (taxa.groups or {}).get(label, label)
        above = self._classes.get(group, {}) if group != name else {}
        facts = self._usual(name) | {k: above[k] for k in _FACTORS if k in above}
        own, shared = self._given.get(label, {}), self._classes.get(name, {})
        for nearer in (shared, {k: own[k] for k in _FACTORS if k in own}):
            # One way to a mass replaces any other that a wider row gave.
            replaced = _MASSES if nearer.keys() & {*_MASSES} else ()
            facts = {key: value for key, value in facts.items() if key not in replaced} | nearer
        # A fixed carbon content comes before an equation.
        if "carbon_pg" in facts or facts.get("carbon_equation") == "none":
            facts["carbon_equation"] = None
        said = facts.get("living")
        facts |= {"living": said is not False and name != DROPPED, "said_to_live": said}
        return facts | {"label": label, "grouped": False, "group": group}

    def _of_group(self, name: str, members: Sequence[Facts]) -> Facts:
        factors = {key: _agreed([row.get(key) for row in members]) for key in _FACTORS}
        if len({row.get("cells_per_image") for row in members}) > 1:
            factors["carbon_equation"] = None
        facts = self._usual(name) | self._classes.get(name, {}) | factors
        return facts | {"label": name, "grouped": True, "group": name}


def _filled(row: Facts) -> Facts:
    """A row's cells that are not empty, with its level as `alert_level` and `alert_on`."""
    facts = {key: value for key, value in row.items() if value is not None}
    for column, unit in ALERTS.items():
        if column in facts:
            facts |= {"alert_level": facts.pop(column), "alert_on": unit}
    return facts


def _agreed(values: Sequence[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else None
