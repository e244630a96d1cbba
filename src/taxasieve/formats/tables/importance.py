"""A table of how much each taxon matters to the biologist: `label` and `importance`."""

from collections.abc import Iterable

from taxasieve.core.errors import TaxasieveError, listing, log, nearest
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.origins import Table, origin_of
from taxasieve.formats.tables.reading import read_table


def read_importance(given: Table, labels: Iterable[str]) -> dict[str, float]:
    """A weight of 0 or more for each of `labels`. A label that the table leaves out gets 1."""
    weights = dict.fromkeys(labels, 1.0)
    origin = origin_of(given, "importance")
    table = read_table(origin, ["label", "importance"], (), numbers=["importance"])
    table = table.with_columns(cells.labels(table["label"]))
    names = cells.filled(table, "label", origin)
    cells.refuse_rows(
        table, ~names.is_first_distinct(), "label", origin, "is there twice. Keep one."
    )
    values = cells.numbers(table, "importance", origin)
    fix = "must be 0 or more. An ordinary taxon has 1."
    cells.refuse_rows(table, values.is_null() | (values < 0), "importance", origin, fix)
    stated = dict(zip(names, values, strict=True))
    if unknown := [name for name in stated if name not in weights]:
        message = (
            f"{origin} names {listing(unknown)}, which the data does not have. "
            f"Nearest to '{unknown[0]}' are {nearest(unknown[0], weights)}."
        )
        if len(unknown) == len(stated):
            raise TaxasieveError(f"{message} Correct the labels.")
        log.warning(message)
    weights = {label: stated.get(label, 1.0) for label in weights}
    if not any(weights.values()):
        raise TaxasieveError(f"{origin} gives every taxon an importance of 0. Raise at least one.")
    return weights
