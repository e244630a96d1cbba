"""Gives each piece the estimator that its evidence allows, and withholds what nothing supports."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from taxasieve.core.errors import listing, log
from taxasieve.core.files import digest
from taxasieve.counting.audits.checks import RandomChecks, own_sample
from taxasieve.counting.audits.recalibration import Cases, Recalibration, context_of
from taxasieve.counting.communities.odds import Evidence, chance_of_any_new, new_odds, unlearnt
from taxasieve.counting.estimators.checked import AUDIT, Recalibrated, Survey
from taxasieve.counting.estimators.interface import Draw, Estimate
from taxasieve.counting.estimators.interval import Interval
from taxasieve.counting.estimators.label_shift import UNDECIDED, rough_counts
from taxasieve.counting.estimators.quantifiers import by_default, quantifier, trust_in_raising
from taxasieve.counting.estimators.reference import ModelErrors
from taxasieve.counting.estimators.sample import ModelSample, Sample
from taxasieve.counting.estimators.unfamiliar import Sorted, sort_out
from taxasieve.counting.pieces import Piece
from taxasieve.counting.taxa import Taxa
from taxasieve.prediction.drift import novel_among
from taxasieve.store.items import UNFAMILIAR
from taxasieve.store.record import sketches_of
from taxasieve.store.results import ResultsFolder
from taxasieve.store.validation import Validation

REVIEWED, UNCORRECTED, AT_LEAST = "reviewed", "uncorrected", "at least"
ALL_UNFAMILIAR = "all unfamiliar"
# With this share of novel images, validation says nothing about a sample's errors. The second is
# for a model that can set them aside, and estimate the rest.
_FOREIGN_SHARE, _FEWEST_FOREIGN = (0.8, 0.95), 20
_FEWEST_REMARKED, _REMARKED_SHARE = 5, 0.2
_SET_ASIDE = f"many images with this name look unlike it, and are counted as {UNFAMILIAR}"
# A kind that none of n checks met is at most this over n of their pool: the rule of three.
_UNMET = 3
# The usual chance of being unfamiliar, for a model that cannot tell.
_UNFAMILIAR = 0.04
# The factors of `Beliefs` raise small odds about this many times, on average.
_RAISED = 5
_NO_VALIDATION = "no interval: the model was never validated on this taxon, so audit it"
_HARDLY_LEARNT = "the model was never validated on this taxon, so any unfamiliar image may be one"
_FOREIGN = "no interval: nearly all images are unlike the training images, so audit them"


@dataclass(frozen=True)
class PieceCounts:
    """For each row of the taxa: (3, rows) estimate, low and high; the method; and a remark.

    A limit that nothing supports is NaN. `vouched` is false where the model was never validated on
    the taxon, and no expert has counted it. `draw` is as in `Estimate`.
    """

    limits: np.ndarray
    methods: np.ndarray
    vouched: np.ndarray
    remarks: np.ndarray
    draw: Draw
    # Each individual's chance of being in the row of the unfamiliar ones, where that is known.
    strange: np.ndarray | None = None
    # How many that the model put in each row were set aside as unfamiliar.
    aside: np.ndarray | float = 0.0

    @classmethod
    def of(
        cls,
        found: Estimate,
        vouched: np.ndarray | bool = True,
        known: np.ndarray | np.bool | bool = True,
        remarks: np.ndarray | str | None = None,
    ) -> "PieceCounts":
        """Nothing says how many more there are of a taxon that is not `known`."""
        estimate, low, high = vars(found.interval).values()
        limits = np.array([estimate, low, np.where(known, high, np.nan)])
        methods, vouched, remarks = np.broadcast_arrays(
            np.where(known, found.method, AT_LEAST), vouched, np.asarray(remarks, object), estimate
        )[:3]
        return cls(limits, methods, vouched, remarks, found.draw)


class PieceCounter:
    def __init__(self, results: ResultsFolder, taxa: Taxa, method: str | None) -> None:
        """A `method` is applied as it is. Without one, the model's own is, behind the guard."""
        self._results, self._taxa, self._plan = results, taxa, results.manifest.counting
        self._quantifier = quantifier(method) if method else by_default(self._plan.method)
        self._sets_aside = method is None
        self._errors = cache(self._validated_errors)
        self._checks: RandomChecks | None = None
        self._recalibration: Recalibration | None = None
        self._per_check = self._unmet = 0.0
        # The model's corrected counts of each audited piece, by its first id and its size.
        self._corrected: dict[tuple[str, int], np.ndarray] = {}
        # The positions in `taxa.labels` of the labels that the recalibration knows.
        self._known = np.arange(taxa.classes)

    def _validated_errors(self, per_specimen: bool) -> ModelErrors | None:
        manifest, rows = self._results.manifest, self._results.validation()
        detector, pooling = manifest.kind == "detector", manifest.pooling if per_specimen else None
        if (known := Validation.of(rows, manifest.classes, detector, pooling)) is None:
            log.warning(
                "The model has no validation data, so its counts are not corrected and have no "
                "intervals. Audit them with `taxasieve audit`, or train with more images."
            )
            return None
        if unseen := [
            name for name, n in zip(manifest.classes, known.examples, strict=True) if not n
        ]:
            log.warning(
                f"No validation image shows {listing(unseen)}, so how often the model misses them "
                "is unknown. Without an audit, their counts say little."
            )
        if per_specimen and not rows["specimen"].count():
            log.warning(
                "The model was trained without --specimen, so its error rates are those of single "
                "images. Train with --specimen for a correction that fits specimens."
            )
        return ModelErrors.of(known, detector)

    def _cases(self, piece: Piece) -> Cases:
        """The sample's context comes from the model alone, so that no check vouches for itself."""
        if (key := (piece.rows["id"][0], piece.rows.height)) not in self._corrected:
            errors, scores = self._errors(piece.per_specimen), piece.scores
            self._corrected[key] = (
                rough_counts(errors.reference, scores) if errors else scores.sum(0)
            )
        days = (piece.rows["time"].dt.epoch("s") / 86_400).to_numpy()
        unit = np.full(len(days), int(digest(piece.unit), 16) >> 1)
        context = context_of(piece.scores, self._corrected[key])
        return Cases(piece.scores, piece.looks, sketches_of(piece.rows), days, unit, context)

    def learn_from(self, checks: RandomChecks, pieces: Iterable[Piece]) -> None:
        """Recalibrate on the random checks among the audited `pieces`."""
        cases, answers, size = [], [], 0
        for piece in pieces:
            size += piece.rows.height
            drawn = piece.rows["id"].is_in(checks.ids.implode()).to_numpy()
            if len(rows := np.flatnonzero(drawn & (piece.decided != UNDECIDED))):
                cases.append(self._cases(piece).take(rows))
                answers.append(piece.decided[rows])
        given = np.concatenate(answers)
        self._checks, self._known = checks, np.union1d(self._known, given)
        self._per_check = size / len(given)
        # By Good and Turing, the new labels that came once show the share of those that never came.
        once = (np.bincount(given)[self._taxa.classes :] == 1).sum()
        self._unmet = (once + 0.3) / len(given) / _RAISED
        joined = Cases(*map(np.concatenate, zip(*cases, strict=True)))
        codes = np.searchsorted(self._known, given)
        self._recalibration = Recalibration.fit(joined, codes, len(self._known))

    def __call__(self, piece: Piece) -> PieceCounts:
        members = self._taxa.members
        sample = Sample(piece.scores, piece.predicted, piece.decided, piece.looks, members)
        if not sample.undecided.any():
            return PieceCounts.of(_as_labelled(REVIEWED, sample))
        errors = self._errors(piece.per_specimen)
        examples = errors.examples if errors else np.zeros(self._taxa.classes)
        vouched = self._taxa.model_members @ examples > 0
        if piece.audited and self._checks and self._recalibration:
            return self._by_checks(piece, sample, self._checks, self._recalibration, vouched)
        if errors:
            return self._by_model(sample, errors, vouched)
        counts = PieceCounts.of(_as_labelled(UNCORRECTED, sample), vouched)
        counts.limits[1:] = np.nan
        return counts

    def evidence(self, piece: Piece) -> Evidence:
        """What speaks for each individual's label, before the others and any person have a say."""
        errors, scores, own = self._errors(piece.per_specimen), piece.scores, self._taxa.classes
        chances = np.pad(scores, ((0, 0), (0, len(self._taxa.labels) - own)))
        shares, drift = np.zeros(chances.shape[1]), 0.0
        examples = 1 + (errors.examples.sum() if errors else 0)
        unfamiliar = np.full(len(scores), _UNFAMILIAR)
        if errors and self._plan.open_world:
            unfamiliar = errors.world.judge(piece.looks[:, 0], piece.predicted).chance
        if piece.audited and self._recalibration:
            chances[:, self._known] = self._recalibration.probabilities(self._cases(piece))
            # They already allow for this sample's own mix.
            shares[self._known] = chances[:, self._known].sum(0) + 1
            unmet = (unfamiliar + _UNFAMILIAR) / (unfamiliar + _UNFAMILIAR).mean() * self._unmet
            is_open = 1 if len(self._known) > own else chance_of_any_new(unmet, 0)
            return Evidence(
                chances,
                shares / shares.sum(),
                unmet,
                is_open,
                examples + len(self._recalibration.checks.days),
            )
        shares[:own] = errors.reference.shares if errors else 1 / own
        if errors:
            chances[:, :own] = errors.reference.calibrate(scores)
            drift = errors.baseline.drift(errors.baseline.sums(chances[:, :own], piece.looks))
        new = new_odds(unfamiliar, scores, drift)
        further = unlearnt(scores, errors.examples) if errors else None
        is_open, distrust = chance_of_any_new(new, drift), 1 - trust_in_raising(drift)
        return Evidence(chances, shares, new, is_open, examples, further, piece.predicted, distrust)

    def _by_model(self, sample: Sample, errors: ModelErrors, vouched: np.ndarray) -> PieceCounts:
        """Individuals that a person gave a label which the model lacks are added afterwards."""
        members, own = self._taxa.model_members, sample.decided < self._taxa.classes
        columns = sample.scores, sample.predicted, sample.decided, sample.looks
        whole = ModelSample(*columns, members, errors, self._plan)
        sorted_out = sort_out(whole, self._sets_aside) if self._plan.open_world else None
        rest = sorted_out.rest if sorted_out else whole.of_own_classes()
        found = self._quantifier.estimate(rest) if rest.undecided.any() else _none_left(rest)
        others, known = sample.tally(sample.decided[~own]), members.any(axis=1)

        def draw(n: int, rng: np.random.Generator) -> np.ndarray:
            return others + np.pad(found.draw(n, rng), ((0, 0), (0, len(others) - len(members.T))))

        method = found.method + ("" if sample.undecided.all() else " and reviewed")
        interval = Interval(
            *(each + sample.members @ others for each in vars(found.interval).values())
        )
        share = _FOREIGN_SHARE[self._plan.open_world]
        foreign = novel_among(sample.looks) >= max(_FEWEST_FOREIGN, share * len(own))
        unsupported = known & (~vouched | foreign)
        remarks = np.array([None] * len(members))
        remarks[unsupported] = _FOREIGN if foreign else _NO_VALIDATION
        if sorted_out and not foreign:
            # A class that was too small to validate is hardly learnt, and goes as a new taxon does.
            least = sample.members @ sample.validated
            most = np.minimum(interval.high + sorted_out.high, least + sample.undecided.sum())
            low, high = np.where(unsupported, (least, most), (interval.low, interval.high))
            interval, remarks[unsupported] = Interval(interval.estimate, low, high), _HARDLY_LEARNT
            unsupported = np.zeros_like(known)
        counts = PieceCounts.of(Estimate(method, interval, draw), vouched, known, remarks)
        if sorted_out:
            # Images from another instrument are unfamiliar too, whatever their taxa.
            sorted_out = replace(sorted_out, low=0) if foreign else sorted_out
            counts = self._with_unfamiliar(counts, sample, sorted_out, method)
        counts.limits[1:, unsupported] = np.nan
        return counts

    def _with_unfamiliar(
        self, counts: PieceCounts, sample: Sample, found: Sorted, method: str
    ) -> PieceCounts:
        label = self._taxa.unfamiliar
        rows, aside = sample.members[:, label] > 0, found.aside.sum()
        limits = counts.limits.copy()
        limits[:, rows] = sample.validated[label] + np.array([[aside], [found.low], [found.high]])
        strange = np.where(found.aside, np.maximum(found.chance, 0.5), found.chance)
        taken = sample.members @ sample.tally(sample.predicted[found.aside])
        many = taken >= np.maximum(_FEWEST_REMARKED, _REMARKED_SHARE * sample.members @ sample.raw)
        remarks = np.where(many & ~counts.remarks.astype(bool), _SET_ASIDE, counts.remarks)
        methods, draw = np.where(rows, method, counts.methods), counts.draw
        if self._sets_aside:
            posteriors = np.zeros((len(strange), len(self._taxa.labels)), np.float32)
            posteriors[:, : self._taxa.classes] = sample.scores * (1 - strange[:, None])
            posteriors[:, label] = strange
            interval = Interval(*np.where(np.isnan(limits), limits[0], limits))
            draw = Estimate.from_limits(method, sample, interval, posteriors).draw
        return PieceCounts(limits, methods, counts.vouched | rows, remarks, draw, strange, taken)

    def _by_checks(
        self,
        piece: Piece,
        sample: Sample,
        checks: RandomChecks,
        fitted: Recalibration,
        vouched: np.ndarray,
    ) -> PieceCounts:
        cases, found, rest = self._cases(piece), checks.among(piece.rows), sample.undecided
        posteriors = np.zeros((len(rest), len(self._taxa.labels)), np.float32)
        posteriors[:, self._known] = fitted.probabilities(cases)
        picked, groups = ~rest, sample.members[:, self._known]
        picked[found["row"].to_numpy()] = False
        recalibrated = Recalibrated(
            posteriors, fitted.for_estimates(posteriors), fitted.spread(cases, groups), picked
        )
        answers = sample.members.T[np.where(rest, piece.predicted, piece.decided)] > 0
        known = groups.any(axis=1)
        if own := own_sample(found, piece.scores @ self._taxa.model_members.T, answers, rest):
            estimate, known = Survey(own, recalibrated).estimate(sample), np.ones_like(known)
        else:
            estimate = recalibrated.estimate(sample)
        if estimate.method == AUDIT:
            remark = f"{found.filter('drawn')['row'].n_unique()} random checks of {len(rest)}"
            return PieceCounts.of(estimate, remarks=remark)
        if (label := self._taxa.unfamiliar) is not None and label not in self._known:
            # The checks have named what was unfamiliar, but for kinds that none of them met.
            unmet = sample.members[:, label] > 0
            most = min(np.ceil(_UNMET * self._per_check), rest.sum())
            estimate.interval.high[unmet] = sample.validated[label] + most
            known, vouched = known | unmet, vouched | unmet
        return PieceCounts.of(estimate, vouched, known)


def _none_left(rest: ModelSample) -> Estimate:
    """For a sample whose undecided individuals were all set aside."""
    high = known = rest.members @ rest.validated
    if rest.sorting:
        high = np.maximum(known + rest.sorting.maybe_known.round(), rest.sorting.most)
    return Estimate.from_limits(ALL_UNFAMILIAR, rest, Interval(known, known, high), rest.scores)


def _as_labelled(method: str, sample: Sample) -> Estimate:
    """Each individual counts under a person's label, or else the model's."""
    counts = sample.by_row(sample.raw)
    return Estimate.from_limits(method, sample, Interval(counts, counts, counts), sample.scores)
