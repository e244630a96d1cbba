"""From results folders and the user's tables to counts and concentrations, in memory."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path, PureWindowsPath

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log, unsaid
from taxasieve.core.files import StrPath
from taxasieve.core.outputs import Output
from taxasieve.counting import samples as sample_facts
from taxasieve.counting.audits.checks import RandomChecks
from taxasieve.counting.audits.estimates import valid_audits
from taxasieve.counting.communities.collecting import Communities, Taker
from taxasieve.counting.estimators.quantifiers import quantifier
from taxasieve.counting.experts import apply_audits, audited_pools, expert_labels, fair_ids
from taxasieve.counting.outputs import size_tables, tables
from taxasieve.counting.outputs.occurrences import require_facts
from taxasieve.counting.outputs.taxon_terms import with_terms
from taxasieve.counting.quantities.biomass import Biomass, with_biomass
from taxasieve.counting.quantities.concentrations import concentrations, with_members_alerts
from taxasieve.counting.quantities.levels import with_scant
from taxasieve.counting.tallies import tally
from taxasieve.counting.taxa import DROPPED, Taxa, list_taxa
from taxasieve.counting.taxon_facts import TaxonFacts
from taxasieve.formats.tables.counting.count_tables import CHOSEN, TAXON_FACTS, read_taxa
from taxasieve.formats.tables.origins import Origin
from taxasieve.prediction.doubts import doubts_about
from taxasieve.prediction.jobs.tables import SAMPLES
from taxasieve.store.results import (
    UNFINISHED_ADDITION,
    ResultsFolder,
    ResultsManifest,
    open_results,
)
from taxasieve.store.review.decisions import DROPPED_MARK
from taxasieve.store.review.reviewed import open_reviewed
from taxasieve.store.sizes import SIZES


@dataclass(frozen=True)
class CountOptions:
    by: str = "sample"
    method: str | None = None
    rank: str | None = None
    # The user's tables.
    samples: Origin | None = None
    taxa: Origin | None = None
    taxonomy: Origin | None = None
    _: KW_ONLY
    # Whether a period adds up samples from different places, depths and instruments.
    pool: bool = False
    # The diameters that part the size classes, if those are wanted.
    edges: tuple[float, ...] | None = None
    # Each series' usual volume, where only some of its samples are counted.
    usual_ml: Mapping[str, float] = field(default_factory=dict)
    # The column of the taxon table by which the taxa are added up.
    group: str | None = None
    # The column of the sample table that a contrast is by, even if it is named like a period.
    sides: str | None = None
    # Whether the samples' volumes and areas matter, and the individuals' sizes.
    for_concentrations: bool = True

    @property
    def column(self) -> str | None:
        """The user's own column of the sample table, if one is in use."""
        built_in = self.by.lower() in ("sample", "site", *sample_facts.PERIODS)
        return self.sides or (None if built_in else self.by)

    def __post_init__(self) -> None:
        if self.column and not self.samples:
            units = listing(("sample", "site", *sample_facts.PERIODS))
            raise TaxasieveError(
                f"--by takes one of {units}, or a column of a --samples table, not '{self.by}'."
            )
        if self.group and (self.rank or not self.taxa):
            raise TaxasieveError("--group needs a --taxa table with that column, and no --rank.")
        if self.method is not None:
            quantifier(self.method)


@dataclass(frozen=True)
class Counts:
    """`rows` and `pools` are from `concentrations`. `asked` are the taxa in the user's table."""

    rows: pl.DataFrame
    pools: pl.DataFrame | None
    asked: list[str]
    warnings: list[str]
    # From `size_tables`, where there are sizes. The classes are there only if asked for.
    spectrum: pl.DataFrame | None = None
    size_classes: pl.DataFrame | None = None
    # As `rows`, for the classes with an alert level of their own that a rank hides.
    members: pl.DataFrame | None = None
    # From `add_up`.
    units: pl.DataFrame = field(default_factory=pl.DataFrame)


def count_results(
    stores: Sequence[ResultsFolder],
    options: CountOptions,
    for_darwin_core: bool = False,
    communities: Taker | None = None,
) -> Counts:
    """`stores` are from `open_all`. `communities` gets each unit's joint draws."""
    (results := stores[0]).require_model("`count`")
    if not options.samples and Output(results.folder).is_changed(SAMPLES):
        path = results.folder / SAMPLES
        log.warning(f"{path} has been edited. To count with what it says, add --samples {path}")
    described = sample_facts.describe_samples(results, options.samples, options.column)
    described = sample_facts.with_doubts(described, doubts := doubts_about(results))
    described = with_scant(described, options.usual_ml)
    by = CHOSEN if options.column == options.by else options.by.lower()
    placed = sample_facts.in_units(described, results, by, options.pool, options.for_concentrations)
    units, labels = sample_facts.add_up(placed), expert_labels(stores)
    decided = labels.table["label"].to_list()
    taxa = list_taxa(results.manifest, decided, options.rank, options.taxonomy, labels.changes)
    dropped = [x.removesuffix(DROPPED_MARK) for x, name in taxa.today.items() if name == DROPPED]
    remarks = [f"Dropped in the review, and so in no row: {listing(dropped)}."] if dropped else []
    for remark in remarks:
        log.info(remark)
    names = dict.fromkeys([*taxa.rows["label"], *taxa.today.values(), *taxa.renamed])
    names.pop(DROPPED, None)
    given = TAXON_FACTS.to_frame()
    if options.taxa:
        given = read_taxa(options.taxa, list(names), options.group)
    if options.group:
        with unsaid():
            taxa = replace(taxa, groups=TaxonFacts(taxa, given).groups())
    facts = (known := TaxonFacts(taxa, given)).table(taxa)
    if for_darwin_core:
        require_facts(units, facts.filter(grouped=taxa.groups is not None))
        facts = with_terms(facts, taxa.taxonomy)

    audits = [audit for store in stores for audit in valid_audits(store)]
    checks = None if options.method else RandomChecks.of(audits)

    def estimate(
        taxa: Taxa, facts: pl.DataFrame, biomass: Biomass | None, draws: Communities | None
    ) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """The rows of the units, and those of the audited pools."""
        audited = audited_pools(stores, audits, described, taxa, labels)
        counted, drift = tally(
            results, placed, taxa, labels.table, checks, options.method, biomass, draws
        )
        tallies, own = counted, units
        if audited and not options.method:
            tallies = apply_audits(counted, units, audited)
        if biomass:
            tallies, own = with_biomass(tallies, counted, biomass), biomass.described(units)
        rows = concentrations(tallies, sample_facts.with_drift(own, drift), facts)
        return rows, concentrations(audited.tallies, audited.pools, facts) if audited else None

    biomass = None
    if options.for_concentrations and _has_sizes(results, options, facts):
        biomass = Biomass(taxa, facts, options.edges)
    draws = None
    if communities:
        draws = Communities(communities, taxa, facts, units, fair_ids(stores, checks))
    rows, pools = estimate(taxa, facts, biomass, draws)
    members = None
    if watched := known.watched:
        # A species' level says nothing about its family's total, so it is counted on its own too.
        with unsaid():
            classes = taxa.without_rank()
            plain, plain_pools = estimate(classes, known.table(classes), None, None)
        members = _among(plain, watched)
        rows = with_members_alerts(rows, members)
        if pools is not None and plain_pools is not None:
            pools = with_members_alerts(pools, _among(plain_pools, watched))
    unlike = sample_facts.appearance_warning(results)
    warnings = [
        *doubts.warnings,
        *known.warnings,
        *filter(None, [unlike]),
        *tables.warnings(rows, options.for_concentrations),
    ]
    for warning in warnings:
        log.warning(warning)
    unfinished = [UNFINISHED_ADDITION] if results.manifest.adding_shards else []
    return Counts(
        rows,
        pools,
        known.asked,
        [*unfinished, *warnings, *remarks],
        size_tables.spectrum(biomass, rows) if biomass else None,
        size_tables.size_classes(biomass, rows, options.edges)
        if biomass and options.edges
        else None,
        members,
        units,
    )


def _among(rows: pl.DataFrame, groups: Mapping[str, str]) -> pl.DataFrame:
    """The rows of these classes, each with the `group` that it is shown in."""
    own = rows.filter(pl.col("label").is_in(list(groups)))
    return own.with_columns(group=pl.col("label").replace(dict(groups)))


def _has_sizes(results: ResultsFolder, options: CountOptions, facts: pl.DataFrame) -> bool:
    """Whether any individual has a size in micrometres. If none has, say what is missed."""
    counts = results.scan().select(
        pl.col("biovolume_px").count(), um=SIZES["biovolume_um3"].count()
    )
    in_pixels, in_micrometres = counts.collect(engine="streaming").row(0)
    if not in_micrometres:
        how = "--pixel-size" if in_pixels else "--measure and --pixel-size"
        advice = f"needs sizes in micrometres. Run `taxasieve predict` again, with {how}."
        if options.edges:
            raise TaxasieveError(f"--sizes {advice}")
        if in_pixels or facts["carbon_equation"].count() or facts["a"].count():
            log.warning(f"Biomass {advice}")
    return bool(in_micrometres)


def open_all(folders: Sequence[StrPath]) -> list[ResultsFolder]:
    """All the results, once for each folder, since each folder keeps its own review."""
    paths = list({Path(folder).resolve(): Path(folder) for folder in folders}.values())
    if not paths:
        raise TaxasieveError("Name the folder that `predict` wrote.")
    if len(paths) == 1:
        return [open_reviewed(paths[0])]
    results = open_results(*paths)
    if results.manifest.shards == 1:
        ids = results.scan().filter(pl.col("view") == 0).group_by("id").len()
        if len(twice := ids.filter(pl.col("len") > 1).collect(engine="streaming")["id"]):
            raise TaxasieveError(
                f"{listing(paths)} share ids such as {listing(twice.sort(), 2)}, which would count "
                "twice. Count them one at a time, or give all inputs to one `predict`."
            )
    return [replace(results, folder=path) for path in paths]


def model_name(manifest: ResultsManifest) -> str:
    """Its run's folder and the start of its fingerprint, in characters that are safe anywhere."""
    place = PureWindowsPath(manifest.model_path)  # This takes the separators of every system.
    run = place.parent.name if place.name == "model" else place.stem
    return re.sub(r"^\W+|[^\w.-]", "_", f"{run}-{manifest.model_fingerprint[:8]}")


def together(each: Sequence[Counts], names: Sequence[str], only_last: bool) -> Counts:
    """Several models' counts, with a column `model`. `only_last` keeps one model a sample."""
    own = (counts.rows.with_columns(model=pl.lit(n)) for counts, n in zip(each, names, strict=True))
    rows = pl.concat(own, how="diagonal_relaxed")
    if only_last:
        rows = rows.filter(pl.col("model") == pl.col("model").last().over("unit"))
    hidden = [
        counts.members.with_columns(model=pl.lit(name)).join(rows, ["unit", "model"], "semi")
        for counts, name in zip(each, names, strict=True)
        if counts.members is not None
    ]
    members = pl.concat(hidden, how="diagonal_relaxed") if hidden else None
    rows = rows.sort("time", "unit", nulls_last=True, maintain_order=True)
    warnings = dict.fromkeys(warning for counts in each for warning in counts.warnings)
    of_one = replace(each[-1], pools=None, spectrum=None)
    return replace(of_one, rows=rows, warnings=list(warnings), members=members)
