"""Matches names to the World Register of Marine Species, by its REST service."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

from pydantic import BaseModel, TypeAdapter

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import write_bytes
from taxasieve.formats.tables.counting.count_tables import WORMS_LSID

SERVICE = "https://www.marinespecies.org/rest"
_AT_ONCE, _SECONDS, _MOST_BYTES = 50, 120, 2**25
_EXACT = ("exact", "exact_subgenus")
_CONNECTORS = ("f.", "forma", "ssp.", "subsp.", "var.")


class Record(BaseModel):
    """The fields of an AphiaRecord that are used."""

    AphiaID: int
    scientificname: str | None = None
    authority: str | None = None
    status: str | None = None
    rank: str | None = None
    kingdom: str | None = None
    phylum: str | None = None
    valid_AphiaID: int | None = None
    valid_name: str | None = None
    match_type: str | None = None

    def __str__(self) -> str:
        facts = filter(None, (self.kingdom, self.phylum, self.status, f"id {self.AphiaID}"))
        return f"{self.scientificname} {self.authority or ''}".strip() + f" ({', '.join(facts)})"


class Answer(BaseModel):
    asked: date
    records: list[Record]
    # False in a cache from before ranks were kept.
    ranked: bool = False


_CACHE, _REPLY = TypeAdapter(dict[str, Answer]), TypeAdapter(list[list[Record] | None])


def as_asked(label: str) -> str:
    """Without underscores, and without a closing "sp." or "spp."."""
    name = re.sub(r"(?i) spp?\.?$", "", " ".join(label.replace("_", " ").split()))
    return name[:1].upper() + name[1:]


def look_up(names: Sequence[str], cache: Path, service: str) -> dict[str, Answer]:
    """Only names that the cache lacks are asked for, and each reply is saved as it comes."""
    if not service.startswith(("https://", "http://")):
        raise TaxasieveError(f"--service is '{service}'. Give an address such as {SERVICE}.")
    known: dict[str, Answer] = {}
    with suppress(OSError, ValueError):
        known = _CACHE.validate_json(cache.read_bytes())
    missing = [name for name in dict.fromkeys(names) if not (name in known and known[name].ranked)]
    for start in range(0, len(missing), _AT_ONCE):
        some = missing[start : start + _AT_ONCE]
        query = urlencode({"scientificnames[]": some, "marine_only": "false"}, doseq=True)
        try:
            with urlopen(
                f"{service.rstrip('/')}/AphiaRecordsByMatchNames?{query}", timeout=_SECONDS
            ) as reply:
                found = (
                    [None] * len(some)
                    if reply.status == 204
                    else _REPLY.validate_json(reply.read(_MOST_BYTES))
                )
            for name, records in zip(some, found, strict=True):
                known[name] = Answer(asked=date.today(), records=records or [], ranked=True)
        except (OSError, HTTPException, ValueError) as error:
            why = "its reply was not as documented" if isinstance(error, ValueError) else error
            raise TaxasieveError(
                f"WoRMS gave no usable answer ({why}). Try again later, or fill in "
                "scientific_name and scientific_name_id yourself. Nothing else needs WoRMS."
            ) from error
        write_bytes(cache, _CACHE.dump_json(known))
    return known


def _plain(name: str | None) -> str:
    """A name in lower case, without its subgenus and without words such as "var."."""
    bare = re.sub(r"(?<=\w) \([A-Z][a-z]+\)(?= [a-z])", "", name or "")
    return " ".join(word for word in bare.casefold().split() if word not in _CONNECTORS)


def _is_whole(name: str, record: Record) -> bool:
    """Whether the record is for all of the name, with or without its authority.

    WoRMS also calls a match exact if only the start of what was asked is a name.
    """
    asked, found = _plain(name), _plain(record.scientificname)
    letters = re.compile(r"[^\W\d_]+")
    author = letters.findall((record.authority or "").casefold())
    rest = asked.removeprefix(f"{found} ")
    return asked == found or (rest != asked and bool(author) and letters.findall(rest) == author)


def verdict(name: str, answer: Answer) -> dict[str, str | None]:
    """A name is filled in only if all of it is spelled exactly, and is one accepted taxon."""
    claimed = [each for each in answer.records if each.match_type in _EXACT]
    exact = [each for each in claimed if _is_whole(name, each)]
    meant = {(each.valid_AphiaID, each.valid_name) for each in exact}
    found: dict[str, str | None] = {"worms_asked": str(answer.asked)}
    if len(meant) == 1 and all(only := meant.pop()):
        found |= {"scientific_name": only[1], "scientific_name_id": f"{WORMS_LSID}{only[0]}"}
        if same := [each for each in exact if each.AphiaID == only[0]]:
            return found | _placing(same[0]) | {"worms_match": "exact"}
        # A synonym's rank is its accepted name's only if both are of one form, and below family.
        words = {len(_plain(each).split()) for each in (only[1], exact[0].scientificname)}
        alike = words in ({1}, {2}) and exact[0].rank in ("Genus", "Species")
        rank = {} if alike else {"taxon_rank": None}
        return found | _placing(exact[0]) | rank | {"worms_match": "synonym"}
    how = "ambiguous" if exact else "partial" if claimed else "similar"
    return found | {
        "worms_match": how if answer.records else "not found",
        "worms_candidates": " | ".join(map(str, answer.records)) or None,
    }


def placing(identifier: str, answer: Answer) -> dict[str, str | None]:
    """The `kingdom` and `taxon_rank` of the record with this LSID or AphiaID, if there is one."""
    own = (
        each for each in answer.records if str(each.AphiaID) == identifier.removeprefix(WORMS_LSID)
    )
    return next(map(_placing, own), {})


def _placing(record: Record) -> dict[str, str | None]:
    return {"kingdom": record.kingdom, "taxon_rank": record.rank and record.rank.lower()}
