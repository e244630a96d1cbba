"""Which labels would help a model most, and why."""

from collections.abc import Mapping
from typing import Any

from taxasieve.evaluation.pages import percent, plural
from taxasieve.evaluation.scores.assessment import TRUST
from taxasieve.evaluation.scores.further_tests import BACKTEST, CROSS_FITTED

# Beyond this many training specimens, more of the same seldom help.
_PLENTY = 150
_FEW, _FEW_DAYS, _CLEAR_DROP, _COMMON_MISTAKE = 10, 2, 0.15, 0.15


def label_next(
    per_class: Mapping[str, Mapping[str, Any]],
    specimens: Mapping[str, int],
    days: Mapping[str, int],
    importance: Mapping[str, float] | None,
    held_out: str = "images",
) -> list[dict[str, Any]]:
    """The taxa that are not trusted, those with the most to gain first, with advice and reasons.

    `specimens` and `days` count what each was trained on. The gain is the F1 that a taxon lacks,
    discounted by the labels that it has, plus half the recall that it loses in the backtest,
    whose images `held_out` names. Each score in the reasons says which images it is from, since
    those of the test, of the cross-fitted (wider) test and of the backtest can lie far apart.
    """
    ranked, most_days = [], max(days.values(), default=0)
    for label, row in per_class.items():
        if row["verdict"] == TRUST:
            continue
        scores, size = row.get(CROSS_FITTED, row), specimens.get(label, 0)
        precision, recall = scores["precision"] or 0, scores["recall"]
        later = row.get(BACKTEST, {"specimens": 0})
        drop = recall - later["recall"] if later["specimens"] >= _FEW else 0
        lacking = 1 - 2 * precision * recall / max(precision + recall, 1e-9)
        gain = max(lacking, 0.1) * (30 / (30 + size)) ** 0.5 + max(drop, 0) / 2
        narrow = label in days and days[label] <= _FEW_DAYS < most_days and size > _FEW
        advice, reasons = _explain(row, size, days[label] if narrow else None)
        if drop >= _CLEAR_DROP:
            reasons.append(f"On held-out {held_out}, recall falls to {percent(later['recall'])}.")
        if narrow or drop >= _CLEAR_DROP:
            advice = "Label some from other days or places"
        priority = round(gain * (importance or {}).get(label, 1.0), 4)
        ranked.append({"label": label, "priority": priority, "advice": advice, "reasons": reasons})
    return sorted(ranked, key=lambda each: -each["priority"])


def _explain(row: Mapping[str, Any], size: int, few_days: int | None) -> tuple[str, list[str]]:
    """Advice and reasons for a taxon that was trained on `size` specimens."""
    reasons = [f"It was trained on {'only ' * (size < _PLENTY)}{plural(size, 'specimen')}."]
    advice = f"Label about {max(30, round(min(size, _PLENTY), -1))} more specimens"
    if few_days is not None:
        reasons.append(f"All of them are from {plural(few_days, 'day')}.")
    # The first score is the one that the taxon's own row shows.
    if row["support"] and row.get("judged_on") != CROSS_FITTED:
        reasons.append(f"On its {plural(row['support'], 'test image')}, {_scores(row)}.")
    if wider := row.get(CROSS_FITTED):
        specimens = plural(wider["specimens"], "specimen")
        reasons.append(f"In the wider test, on {specimens}, {_scores(wider)}.")
    elif not row["support"]:
        reasons.append("That is too few to test it, so its counts have no intervals.")
    other, mistakes = next(iter(row.get("mistaken_for", {}).items()), (None, 0))
    if mistakes >= max(3, _COMMON_MISTAKE * row["support"]):
        reasons.append(f"In the test, {percent(mistakes / row['support'])} were taken for {other}.")
        if size >= _PLENTY:
            advice = f"Check the labels of this and of {other}, or merge the two"
    return advice, reasons


def _scores(scores: Mapping[str, Any]) -> str:
    """The recall, and the precision where that is the weaker of the two."""
    precision, recall = scores["precision"], scores["recall"]
    weaker = precision is not None and precision < recall
    return f"recall is {percent(recall)}" + weaker * f" and precision {percent(precision)}"
