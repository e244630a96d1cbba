"""The first line of the station page. It is an all-clear only where the samples can give one."""

from collections.abc import Mapping

from taxasieve.core.errors import listing
from taxasieve.counting.quantities.levels import ABOVE
from taxasieve.reviewing.queues.ledger import Json
from taxasieve.station.alerts.standing import LEVEL
from taxasieve.station.series import Series

ALARM, CAUTION, CLEAR = "alarm", "caution", "clear"
# After this many seconds without a look, a bin may be waiting that nobody has counted.
_STALE = 900


def is_stale(looked: Json | None, now: float) -> bool:
    return looked is None or now - looked["time"] > _STALE


def headline(status: Json, series: Mapping[str, Series], now: float) -> tuple[str, str]:
    """The tone and the text, for all series together. `status` is from `station.status`."""
    standing = status["standing"]
    if levels := [alert["title"] for alert in standing if alert["kind"] == LEVEL]:
        return ALARM, f"Alert: {levels[0]}" + (
            f", and {len(levels) - 1} more" if levels[1:] else ""
        )
    if is_stale(status["looked"], now):
        return CAUTION, "Nothing is known about now: watch does not seem to be running"
    if not series:
        return CAUTION, "No sample has been counted yet"
    if blind := [name for name, each in series.items() if each.samples["trouble"][-1]]:
        where = f" at {', '.join(blind)}" if all(blind) else ""
        return CAUTION, f"The newest sample{where} cannot tell what is in the water"
    if standing:
        return CAUTION, standing[0]["title"]
    if status["looked"]["problems"]:
        return CAUTION, "watch has a problem, so an alert may have been missed"
    if held := status["looked"].get("held"):
        return CAUTION, f"Not counted yet, as it looks unfinished: {listing(held, 3)}"
    newest = [(name, each.states(name)[-1]) for each in series.values() for name in each.watched]
    if not newest:
        return CAUTION, "No taxon has an alert level, so none can raise an alert"
    for state in ABOVE:
        if taxa := sorted({name for name, own in newest if own == state}):
            return (
                CAUTION,
                f"No alert was raised, but the newest sample is {state} for {listing(taxa)}",
            )
    if any(group["growing"] for group in status["new_groups"]):
        return CAUTION, "Something new is here, and growing. No alert level watches it"
    return CLEAR, "No alert is on: each watched taxon is below its level"
