"""The alert about `watch` itself: errors that last, such as a full disk or a lost share."""

from collections.abc import Sequence
from pathlib import Path

from taxasieve.core.files import utc_text
from taxasieve.station.alerts import delivery
from taxasieve.station.alerts.wording import END, START
from taxasieve.station.record import Alert, Database, fact, set_fact

FAULT = "fault"
# Errors are a fault once every look has had one for this many seconds.
LASTING = 1800


def worded(folder: Path, problems: Sequence[str], now: float) -> Alert:
    """That a fault has begun or, without `problems`, that it is over."""
    title = "taxasieve watch " + ("has a fault" if problems else "works again")
    return dict.fromkeys(("taxon", "sample", "site", "link")) | {
        "kind": FAULT,
        "event": START if problems else END,
        "time": utc_text(now),
        "title": title,
        "body": "\n".join([f"{title}, for {folder}.", *problems]),
    }


def tell(db: Database, folder: Path, problems: Sequence[str], now: float) -> list[Alert]:
    """Note whether this look had `problems`, and return the message that is due, if any."""
    fault = fact(db, FAULT) or {"since": now, "alert": None}
    lasting, said = bool(problems) and now - fault["since"] > LASTING, []
    if lasting != bool(fault["alert"]) and (lasting or not problems):
        follows = [fault["alert"]] if fault["alert"] else []
        said.append(delivery.post(db, worded(folder, problems, now) | {"follows": follows}))
        fault["alert"] = said[0]["id"]
    set_fact(db, FAULT, fault if problems else None)
    return said
