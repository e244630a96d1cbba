"""Audits as the page shows them."""

import numpy as np
import polars as pl

from taxasieve.counting.audits.progress import MIN_CHECKS, AuditProgress
from taxasieve.data.decisions import Audit
from taxasieve.data.errors import TaxasieveError
from taxasieve.reviewing.session import Json, Session

# Short pages, because only an unbroken run of answers counts.
PAGE_SIZE = 30


class AuditView:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._audits: dict[int, Audit] = {}

    def known(self) -> dict[int, Audit]:
        """Every audit by number. A saved audit never changes, so only new ones are read."""
        new = self.session.store.audits(after=max(self._audits, default=0))
        self._audits = self._audits | {audit.number: audit for audit in new}
        return self._audits

    def _progress(self, number: int) -> AuditProgress:
        if (audit := self.known().get(number)) is None:
            raise TaxasieveError(f"These results have no audit {number}.")
        progress = AuditProgress(self.session.store, audit)
        if problem := progress.problem(dict(self.session.index.samples["sample", "size"].rows())):
            raise TaxasieveError(problem)
        return progress

    def page(self, number: int) -> Json:
        """The next unanswered draws."""
        progress, index = self._progress(number), self.session.index
        ids = progress.draws.filter(~pl.col("decided"))["id"].head(PAGE_SIZE)
        found = index.numbers_of(ids)
        if len(found) < len(ids):
            raise TaxasieveError(
                "This audit's images are no longer in the results. Start a new one."
            )
        numbers = pl.Series("number", [found[name] for name in ids], pl.UInt32)
        rows = index.individuals[numbers].select(
            numbers, taxon="prediction", alternative="runner_up"
        )
        return {"items": self.session.describe(rows, progress.audit.blind), "next": None}

    def estimates(self, number: int, within: float, relative: bool) -> Json:
        """The intervals so far, and the checks that would bring each to +- `within`.

        That is in per cent of the estimate if `relative`, and else in individuals.
        """
        progress = self._progress(number)
        summary = {
            "size": sum(progress.samples.values()),
            "checks": progress.checks.height,
            "settled": progress.settled.height,
            "draws": progress.draws.height,
            "minimum": min(MIN_CHECKS, progress.draws.height),
        }
        if not progress.usable:
            return summary | {"rows": []}
        inside = self.session.decided().filter(
            pl.col("sample").cast(pl.String).is_in(list(progress.samples))
        )
        result = progress.result(inside["label"].drop_nulls())
        estimate = result.table["estimate"].to_numpy()
        widths = 2 * within * (estimate / 100 if relative else np.ones_like(estimate))
        more = progress.checks_needed(result.table["label"].to_list(), widths)
        reached = (result.table["high"] - result.table["low"]).to_numpy() <= widths
        more = np.where(reached, 0, np.maximum(more, 1))
        more[more > progress.draws.height - result.checks] = np.nan
        table = result.table.with_columns(more=pl.Series(more, nan_to_null=True))
        return summary | {
            "rows": table.sort("estimate", descending=True, maintain_order=True).to_dicts(),
            "unsure": result.unsure,
            "unseen_high": result.unseen_high,
        }
