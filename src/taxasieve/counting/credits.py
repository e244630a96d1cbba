"""Which reviewers' names may be published. A decision is saved under the login name by default."""

import re

import polars as pl

from taxasieve.core.errors import listing, log
from taxasieve.store.review.decisions import clean_name, reviewer_name

SEPARATOR = " | "
_ACCOUNT = re.compile(r"[A-Za-z0-9_.@\\$-]+")
_ONE_NAME = re.compile(r"[A-Z][a-z]+(-?[A-Z][a-z]+)?")
_STOCK_ACCOUNTS = ("admin", "administrator", "guest", "owner", "user")


def _is_login(name: str) -> bool:
    """A decision does not say if its name was typed, and may come from another computer."""
    own = name.casefold() in (reviewer_name(None).casefold(), *_STOCK_ACCOUNTS)
    return own or bool(_ACCOUNT.fullmatch(name) and not _ONE_NAME.fullmatch(name))


def with_credits(counts: pl.DataFrame, instead: str | None) -> pl.DataFrame:
    """Leave login names out of the column `who`, or put another name in their place."""
    instead = instead and clean_name(instead, "name for --identified-by")
    lists = {text: text.split(SEPARATOR) for text in counts["who"].drop_nulls().unique()}
    logins = {name for names in lists.values() for name in names if _is_login(name)}
    if logins and not instead:
        log.warning(
            f"identifiedBy leaves out {listing(sorted(logins))}, as login names are not published. "
            'To credit those labels, add --identified-by "Full Name".'
        )

    def credited(names: list[str]) -> str | None:
        public = (instead if name in logins else name for name in names)
        return SEPARATOR.join(dict.fromkeys(filter(None, public))) or None

    texts = {text: credited(names) for text, names in lists.items()}
    return counts.with_columns(
        pl.col("who").replace_strict(texts, default=None, return_dtype=pl.String)
    )
