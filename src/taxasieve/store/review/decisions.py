"""An expert's decisions and audits, in one SQLite file beside the predictions.

Decisions never touch the predictions, so they outlive a rerun of `predict`. Each is keyed by an
item's id, and remembers which image that was. Nothing is erased: an undo is one more action, which
points items back at the action that they had before. A label is stored as it was given, and
`image_labels` says what it comes to.
"""

import getpass
import json
import sqlite3
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.files import TIME_FORMAT, StrPath
from taxasieve.store.review.class_history import ClassHistory
from taxasieve.store.review.decisions_file import FORMAT, table_of

REVIEW_FOLDER = "review"
MAX_NAME_LENGTH = 200
# The name under which decisions are matched to images.
MATCHER = "taxasieve"
# The queue that is saved with the answers to `ask`.
ASKED = "asked"
_ORIGINS = "SELECT id, origin FROM current WHERE origin IS NOT NULL UNION SELECT * FROM set_aside"

# An action that is not undone, and is no undo.
_IN_FORCE = "undoes IS NULL AND action NOT IN (SELECT undoes FROM actions WHERE undoes NOT NULL)"
_LATEST_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "revision": pl.Int64(),
        "action": pl.Int64(),
        "label": pl.String(),
        "who": pl.String(),
        "time": pl.String(),
    }
)
# An image of a dropped class is known to be none of the others. So it is tallied under a label of
# its own, which is then not shown. Its no-break space keeps it apart from any that is typed.
DROPPED_MARK = "\N{NO-BREAK SPACE}(dropped)"
TALLIED = pl.coalesce("label", pl.col("dropped") + DROPPED_MARK)
DRAW_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "prediction": pl.String(),
        "stratum": pl.Int64(),
        "rate": pl.Float64(),
        "arrival": pl.Float64(),
        # The model's probabilities when the audit was drawn, as little-endian 16-bit floats.
        "probabilities": pl.Binary(),
    }
)


class ConflictError(TaxasieveError):
    """Somebody else changed an item first. Nothing was saved."""


class Identity(NamedTuple):
    """What is known of the image that an id names."""

    pixel_hash: int | str | None = None
    width: int | None = None
    height: int | None = None

    def agrees(self, other: "Identity") -> bool:
        return all(None in (a, b) or str(a) == str(b) for a, b in zip(self, other, strict=True))


@dataclass(frozen=True)
class Audit:
    """A random sample as it was drawn. `design` describes the pool at that moment."""

    number: int
    name: str
    who: str
    time: str
    blind: bool
    design: dict[str, Any]
    abandoned: bool = False


def reviewer_name(given: str | None) -> str:
    """The name that was given, or else the login name; empty if there is none."""
    if given is not None:
        return clean_name(given, "reviewer's name")
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):
        return ""


def clean_name(text: str, what: str) -> str:
    """A typed label or name, without outer spaces."""
    name = text.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise TaxasieveError(f"The {what} must have 1 to {MAX_NAME_LENGTH} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise TaxasieveError(f"The {what} must be one line of plain text, without tabs.")
    return name


class Decisions:
    """The decisions of one results folder. Any number of threads and processes may share it."""

    def __init__(self, results_folder: StrPath) -> None:
        self.path = Path(results_folder, REVIEW_FOLDER, "decisions.sqlite")

    def transaction(self, write: bool) -> AbstractContextManager[sqlite3.Connection]:
        return FORMAT.transaction(self.path, write)

    def create(self) -> None:
        """Make the file if it is absent, so that a read-only folder fails before any work."""
        with self.transaction(write=True):
            pass

    def states(self) -> pl.DataFrame:
        """Each id that was ever decided on: `decided`, today's `label`, `dropped`, `who`, `time`.

        Its `revision` is the last action that can have changed those, and the latest come last. One
        that is decided has no label if it was marked unsure, or if its class was `dropped`.
        """
        with self.transaction(write=False) as db:
            history, rows = ClassHistory.read(db), latest_decisions(db)
        return history.applied(rows).select(
            "id",
            pl.col("revision").clip(history.revision),
            pl.col("action").is_not_null().alias("decided"),
            *("label", "dropped", "who", "time"),
        )

    def replaced(self, ids: Sequence[str]) -> pl.DataFrame:
        """The `label` and `action` of the decision that each of these ids had before its latest."""
        query = """SELECT label, previous FROM current JOIN history USING (id)
            JOIN actions ON actions.action = previous
            WHERE history.action = origin AND id IN (SELECT value FROM json_each(?))"""
        with self.transaction(write=False) as db:
            rows = db.execute(query, [json.dumps(list(ids))])
            return table_of(rows, {"label": pl.String, "action": pl.Int64})

    def decide_all(
        self,
        labels: Mapping[str | None, Mapping[str, int]],
        *,
        who: str,
        queue: str = "",
        images: Mapping[str, Identity] | None = None,
    ) -> list[int]:
        """Give ids their labels, all or none, and return the number of each label's action.

        The label None means unsure. Each id has the latest revision that the caller has seen, or 0.
        """
        with self.transaction(write=True) as db:
            return [
                decide_in(db, seen, label, who, queue, images or {})
                for label, seen in labels.items()
            ]

    def decided_ids(self) -> list[str]:
        """The ids that have a decision, applied or set aside."""
        with self.transaction(write=False) as db:
            return [name for (name,) in db.execute(f"SELECT DISTINCT id FROM ({_ORIGINS})")]

    def decided_in(self, queue: str) -> pl.Series:
        """The ids that were ever decided on in a queue."""
        query = "SELECT DISTINCT id FROM history JOIN actions USING (action) WHERE queue = ?"
        with self.transaction(write=False) as db:
            return table_of(db.execute(query, [queue]), {"id": pl.String})["id"]

    def set_aside(self) -> list[str]:
        """The ids whose only decisions were made on other images."""
        query = "SELECT DISTINCT id FROM set_aside JOIN current USING (id) WHERE current.origin"
        with self.transaction(write=False) as db:
            return [name for (name,) in db.execute(f"{query} IS NULL ORDER BY id")]

    def match(self, images: Mapping[str, Identity]) -> None:
        """Let each id have its latest decision about this very image, and set the others aside."""
        query = f"""SELECT o.id, origin, pixel_hash, width, height FROM ({_ORIGINS}) AS o
            LEFT JOIN identities AS i ON i.id = o.id AND action = origin ORDER BY origin"""
        with self.transaction(write=True) as db:
            wanted: dict[str, int | None] = {}
            for item, origin, *known in db.execute(query).fetchall():
                if item in images:
                    wanted.setdefault(item, None)
                    if images[item].agrees(Identity(*known)):
                        wanted[item] = origin
                        if known[0] is None:
                            _identify(db, item, origin, images[item])
            action = 0
            for item, new in wanted.items():
                if (old := _current(db, item)[1]) != new:
                    action = action or new_action(db, None, MATCHER, "", undoes=-1)
                    move(db, item, action, old, new)
                    db.execute("DELETE FROM set_aside WHERE id = ? AND origin = ?", (item, new))
                    if old is not None:
                        db.execute("REPLACE INTO set_aside VALUES (?, ?)", (item, old))

    def undo_all(self, actions: Sequence[int], *, who: str) -> list[str]:
        """Take actions back, the last first, and return their ids.

        None is undone if the items of one were decided again since.
        """
        ids: list[str] = []
        with self.transaction(write=True) as db:
            for action in reversed(actions):
                ids += _undo(db, action, who)
        return ids

    def add_audit(
        self,
        name: str,
        design: Mapping[str, Any],
        draws: pl.DataFrame,
        settled: Sequence[tuple[str, str]],
        *,
        who: str,
        blind: bool,
    ) -> int:
        """Save an audit: `draws` in `DRAW_SCHEMA` and in order, `settled` as (id, prediction)."""
        name = clean_name(name, "audit's name")
        with self.transaction(write=True) as db:
            if db.execute("SELECT 1 FROM audits WHERE name = ?", (name,)).fetchone():
                raise TaxasieveError(f"There is already an audit '{name}'. Choose another name.")
            values = (name, *_signature(who), blind, json.dumps(design))
            audit = db.execute("INSERT INTO audits VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid
            rows = enumerate(draws.select(DRAW_SCHEMA.names()).iter_rows())
            db.executemany(
                "INSERT INTO draws VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                ((audit, position, *row) for position, row in rows),
            )
            db.executemany("INSERT INTO settled VALUES (?, ?, ?)", ((audit, *s) for s in settled))
        return audit or 0

    def audits(self, after: int = 0) -> list[Audit]:
        """The audits whose number is above `after`, the oldest first, abandoned ones too."""
        query = "SELECT *, audit IN (SELECT audit FROM abandoned) FROM audits WHERE audit > ?"
        with self.transaction(write=False) as db:
            rows = db.execute(query, (after,)).fetchall()
        return [
            Audit(number, name, who, time, bool(blind), json.loads(design), bool(abandoned))
            for number, name, who, time, blind, design, abandoned in rows
        ]

    def drawn_ids(self) -> list[str]:
        """The ids that any audit has drawn, answered or not."""
        with self.transaction(write=False) as db:
            return [name for (name,) in db.execute("SELECT DISTINCT id FROM draws")]

    def abandoned(self) -> set[int]:
        with self.transaction(write=False) as db:
            return {number for (number,) in db.execute("SELECT audit FROM abandoned")}

    def abandon(self, audit: int, *, who: str) -> None:
        """Stop using an audit as a random sample. The labels given in it stay."""
        values = (audit, *_signature(who))
        with self.transaction(write=True) as db:
            db.execute("INSERT OR IGNORE INTO abandoned VALUES (?, ?, ?)", values)

    def draws(self, audit: int) -> pl.DataFrame:
        """An audit's draws in order, with whether each is `decided`, and its `TALLIED` `label`."""
        return self._answers("draws", DRAW_SCHEMA, audit, "position")

    def settled(self, audit: int) -> pl.DataFrame:
        """As `draws`, for the items that were decided before the audit was drawn."""
        schema = pl.Schema({"id": pl.String(), "prediction": pl.String()})
        return self._answers("settled", schema, audit, "id")

    def _answers(self, table: str, schema: pl.Schema, audit: int, order: str) -> pl.DataFrame:
        query = f"""SELECT {", ".join(schema)}, label, origin FROM {table}
            LEFT JOIN current USING (id) LEFT JOIN actions ON action = origin
            WHERE audit = ? ORDER BY {order}"""
        with self.transaction(write=False) as db:
            columns = {**schema, "label": pl.String, "action": pl.Int64}
            rows = ClassHistory.read(db).applied(table_of(db.execute(query, (audit,)), columns))
        return rows.select(*schema, label=TALLIED, decided=pl.col("action").is_not_null())


def last_action(db: sqlite3.Connection) -> int:
    return db.execute("SELECT max(action) FROM actions").fetchone()[0] or 0


def latest_decisions(db: sqlite3.Connection, since: int = 0) -> pl.DataFrame:
    """The ids touched after revision `since`, each with its `revision` and standing decision.

    That has an `action`, which is null if there is none, its `label` as given, `who` and `time`.
    """
    query = """SELECT id, revision, origin, label, who, time FROM current
        LEFT JOIN actions ON action = origin WHERE revision > ? ORDER BY revision"""
    return table_of(db.execute(query, (since,)), _LATEST_SCHEMA)


def names_given(db: sqlite3.Connection, *, undone: bool, since: int = 0) -> pl.DataFrame:
    """The `label` and `action` of each labelling or "no" after `since`, perhaps `undone` too."""
    query = f"""SELECT label, action FROM actions WHERE label NOT NULL AND action > ?
        AND action NOT IN (SELECT action FROM class_changes) AND {"1" if undone else _IN_FORCE}"""
    return table_of(db.execute(query, (since,)), {"label": pl.String, "action": pl.Int64})


def decide_in(
    db: sqlite3.Connection,
    seen: Mapping[str, int],
    label: str | None,
    who: str,
    queue: str,
    images: Mapping[str, Identity],
) -> int:
    """Save one label of `Decisions.decide_all`, within a transaction."""
    name = None if label is None else clean_name(label, "label")
    action = new_action(db, name, who, queue, undoes=None)
    for item, known in seen.items():
        revision, origin = _current(db, item)
        if revision > known:
            raise _conflict(db, item, revision)
        move(db, item, action, origin, action)
        _identify(db, item, action, images.get(item, Identity()))
    return action


def _undo(db: sqlite3.Connection, action: int, who: str) -> list[str]:
    rows = db.execute("SELECT id, previous FROM history WHERE action = ?", (action,))
    earlier = dict(rows.fetchall())
    tables = ("assumed", "rejected", "placed", "class_changes")
    query = " UNION ALL ".join(f"SELECT 1 FROM {name} WHERE action = :n" for name in tables)
    if not (others := db.execute(query, {"n": action}).fetchone()) and not earlier:
        raise TaxasieveError("There is no such decision to undo.")
    undoing = new_action(db, None, who, "", undoes=action)
    if others:
        if db.execute("SELECT 1 FROM ended WHERE action = ?", (action,)).fetchone():
            raise ConflictError("Nothing was undone: that step has since been undone.")
        _require_not_built_on(db, action)
        db.execute("INSERT INTO ended VALUES (?, ?)", (action, undoing))
    for item, previous in earlier.items():
        revision, origin = _current(db, item)
        if origin != action:
            raise _conflict(db, item, revision)
        move(db, item, undoing, origin, previous)
    return list(earlier)


def _require_not_built_on(db: sqlite3.Connection, action: int) -> None:
    """Refuse to undo a change of class if that would give a later name another meaning."""
    changes = ClassHistory.read(db).changes
    if (own := next((each for each in changes if each.action == action), None)) is None:
        return
    names = {own.old, own.new or own.old}
    for later in changes:
        if later.action > action and names & {later.old, later.new}:
            raise ConflictError(f"Nothing was undone: {later.who} has since changed '{later.old}'.")
    if own.new is not None and not own.merges:
        used = names & set(names_given(db, undone=False, since=action)["label"])
        if used:
            raise ConflictError(
                f"Nothing was undone: images have since been labelled {listing(sorted(used))} in "
                f"another tab. Rename '{own.new}' again instead."
            )


def _signature(who: str) -> tuple[str, str]:
    """The `who` and the `time` of a row that is saved now."""
    return clean_name(who, "reviewer's name"), datetime.now(UTC).strftime(TIME_FORMAT)


def new_action(
    db: sqlite3.Connection, label: str | None, who: str, queue: str, undoes: int | None
) -> int:
    values = (label, *_signature(who), queue, undoes)
    return db.execute("INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid or 0


def _current(db: sqlite3.Connection, item: str) -> tuple[int, int | None]:
    row = db.execute("SELECT revision, origin FROM current WHERE id = ?", (item,)).fetchone()
    return row or (0, None)


def move(db: sqlite3.Connection, item: str, action: int, old: int | None, new: int | None) -> None:
    """Log that `action` changes the decision that stands for an id from `old` to `new`."""
    db.execute("INSERT INTO history VALUES (?, ?, ?)", (action, item, old))
    db.execute("REPLACE INTO current VALUES (?, ?, ?)", (item, action, new))


def _identify(db: sqlite3.Connection, item: str, action: int, image: Identity) -> None:
    text = None if image.pixel_hash is None else str(image.pixel_hash)
    db.execute("REPLACE INTO identities VALUES (?, ?, ?, ?, ?)", (action, item, text, *image[1:]))


def _conflict(db: sqlite3.Connection, item: str, revision: int) -> ConflictError:
    query = "SELECT who, label, undoes FROM actions WHERE action = ?"
    who, label, undoes = db.execute(query, (revision,)).fetchone()
    what = "undid a decision on it" if undoes else f"marked it '{label or 'unsure'}'"
    return ConflictError(f"Nothing was saved: '{item}' changed in another tab, where {who} {what}.")
