"""The page's calls for audits."""

from typing import Annotated

import polars as pl
from pydantic import Field

from taxasieve.core.errors import TaxasieveError
from taxasieve.counting.audits.drawing import start_audit
from taxasieve.counting.audits.estimates import Pool, pool_key
from taxasieve.counting.audits.progress import AuditProgress
from taxasieve.reviewing.queues.ledger import Json
from taxasieve.reviewing.server.arguments import Number, Text
from taxasieve.reviewing.session import Session
from taxasieve.store.review.decisions import TALLIED, Audit

# Short pages, because only an unbroken run of answers counts.
PAGE_SIZE = 30


class AuditCalls:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._audits: dict[int, Audit] = {}

    def known(self) -> dict[int, Audit]:
        """The audits in use, by number. A saved draw never changes, so only new ones are read."""
        new = self.session.store.audits(after=max(self._audits, default=0))
        self._audits = self._audits | {audit.number: audit for audit in new}
        abandoned = self.session.store.abandoned()
        return {number: each for number, each in self._audits.items() if number not in abandoned}

    def names(self) -> list[str]:
        """The names that a new audit cannot have, which include those of abandoned ones."""
        return [audit.name for audit in self._audits.values()]

    def _audit(self, number: int) -> Audit:
        if (audit := self.known().get(number)) is None:
            raise TaxasieveError(f"These results have no audit {number}.")
        return audit

    def start(self, name: Text, samples: list[Text], blind: bool, who: Text) -> Json:
        return {"audit": start_audit(self.session.results, name, samples, who=who, blind=blind)}

    def abandon(self, audit: Number, who: Text) -> Json:
        self.session.store.abandon(self._audit(audit).number, who=who)
        return {}

    def _progress(self, number: int) -> AuditProgress:
        progress = AuditProgress(self.session.store, self._audit(number))
        if problem := progress.problem(dict(self.session.samples["sample", "size"].rows())):
            raise TaxasieveError(problem)
        return progress

    def page(self, audit: Number) -> Json:
        """The next unanswered draws."""
        progress, index = self._progress(audit), self.session.index
        ids = progress.draws.filter(~pl.col("decided"))["id"].head(PAGE_SIZE)
        found = index.numbers_of(ids)
        if len(found) < len(ids):
            raise TaxasieveError(
                "This audit's images are no longer in the results. Start a new one."
            )
        numbers = pl.Series("number", [found[name] for name in ids], pl.UInt32)
        labels = self.session.ledger.now()
        rows = self.session.choices(labels)[numbers]
        return self.session.tiles(labels, rows, progress.audit.blind) | {"next": None}

    def estimates(
        self, audit: Number, within: Annotated[float, Field(gt=0, lt=1e9)], relative: bool
    ) -> Json:
        """The intervals so far, and the checks that would bring each to +- `within`.

        All audits of its pool count. `within` is in per cent of the estimate if `relative`, and
        else in individuals.
        """
        progress, store = self._progress(audit), self.session.store
        alike = (a for a in self.known().values() if pool_key(a) == pool_key(progress.audit))
        pool = Pool([progress if a.number == audit else AuditProgress(store, a) for a in alike])
        summary = {
            "size": pool.size,
            "checks": pool.checks.height,
            "waiting": len(set(progress.stranded) - set(pool.checks["id"])),
            "audits": len(pool.audits),
            "settled": pool.audits[0].settled.height,
            "draws": progress.draws.height,
            "minimum": pool.minimum,
        }
        if not pool.usable:
            return summary | {"rows": []}
        labels = self.session.ledger.now()
        inside = self.session.decided(labels).filter(
            pl.col("sample").cast(pl.String).is_in(list(pool.samples))
        )
        confirmed = (
            inside.cast({pl.Categorical: pl.String}).select(TALLIED).to_series().drop_nulls()
        )
        within = within / 100 if relative else within
        result, rows = pool.today(confirmed, labels.changes, within, relative=relative)
        return summary | {
            "rows": rows.to_dicts(),
            "unsure": result.unsure,
            "unseen_high": result.unseen_high,
        }
