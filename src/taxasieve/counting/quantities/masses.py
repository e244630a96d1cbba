"""Each individual's dry mass and carbon from its size, as if it were of each taxon in turn."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from taxasieve.core.errors import log
from taxasieve.formats.tables.counting.mass_equations import CARBON, DRY, EQUATION, SIZES

# For one cell, log10(pg C) = a + b log10(cubic micrometres) (Menden-Deuer and Lessard 2000).
_NON_DIATOM, _DIATOM, _LARGE_DIATOM = (-0.665, 0.939), (-0.541, 0.811), (-0.933, 0.881)
_EQUATIONS = {"non-diatom": _NON_DIATOM, "diatom": _DIATOM, "large-diatom": _LARGE_DIATOM}
_A, _SHARE = (
    pl.when(pl.all_horizontal(pl.col(EQUATION).is_not_null())).then("a"),
    pl.col("carbon_share"),
)
# An animal's `a` for each kind of mass, from the facts of its taxon.
_FACTORS = {
    DRY: pl.when(mass_unit=DRY).then(_A).otherwise(_A / _SHARE),
    CARBON: pl.when(mass_unit=CARBON).then(_A).otherwise(_A * _SHARE),
}
HAS_EQUATION = {name: factor.is_not_null() for name, factor in _FACTORS.items()}
HAS_EQUATION[CARBON] |= pl.col("carbon_equation").is_not_null()


class Masses:
    """`facts` are from `TaxonFacts.table`."""

    def __init__(self, facts: pl.DataFrame) -> None:
        self._facts = facts.with_columns(**_FACTORS)
        self._kinds = [name for name, has in HAS_EQUATION.items() if facts.select(has.any()).item()]
        self._warns = SIZES[0] in facts["size_unit"]

    def sizes_of(self, individuals: pl.DataFrame) -> pl.DataFrame:
        """`SIZES`. One that is not known is the mean of those with the same name."""
        straight = pl.col("length_um").is_null() & pl.col("major_um").is_not_null()
        if self._warns and individuals.select(straight.any()).item():
            self._warns = False
            log.warning(
                "Some lengths are the major axis that an instrument or an earlier release gave. "
                "That is too short for a curved animal."
            )
        sizes = individuals.select("prediction", *SIZES[1:], pl.coalesce("length_um", "major_um"))
        return sizes.select(
            pl.coalesce(each, each.mean().over("prediction"), each.median())
            for each in map(pl.col, SIZES)
        )

    def of(self, sizes: pl.DataFrame) -> dict[str, np.ndarray]:
        """(individuals, rows) picograms of each kind of mass. NaN for a row without an equation."""
        facts, masses = self._facts, {}
        which = facts["size_unit"].fill_null(SIZES[0]).cast(pl.Enum(SIZES)).to_physical().to_numpy()
        for kind in self._kinds:
            masses[kind] = (
                facts[kind].to_numpy() * sizes.to_numpy()[:, which] ** facts["b"].to_numpy()
            )
        if any(equations := facts["carbon_equation"].to_list()):
            cells = facts["cells_per_image"].fill_null(1).to_numpy()
            of_cells = picograms(sizes["biovolume_um3"].to_numpy(), equations, cells)
            masses[CARBON] = np.where(np.isnan(of_cells), masses[CARBON], of_cells)
        return masses


def picograms(
    volumes: np.ndarray, equations: Sequence[str | None], cells: np.ndarray | float = 1.0
) -> np.ndarray:
    """Carbon, (individuals, equations). NaN for an equation that is None or `none`.

    `cells` goes with the equations. A chain of n equal cells has n times the carbon of V / n,
    which is n^(1 - b) times that of one cell of the whole volume V.
    """
    own = {name: 10**a * volumes**b for name, (a, b) in _EQUATIONS.items() if name in equations}
    unknown = np.full(len(volumes), np.nan)
    slopes = np.array([_EQUATIONS.get(name or "", (0, 1))[1] for name in equations])
    whole = np.column_stack([own.get(name or "", unknown) for name in equations])
    return np.asarray(whole * np.power(cells, 1 - slopes))
