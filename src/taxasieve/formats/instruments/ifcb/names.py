"""Names of IFCB bins and of their images, which carry the time of sampling in UTC.

New instruments write `D20130526T095207_IFCB013`, old ones `IFCB5_2012_028_081515` (year, day of the
year, time). An image is named by its bin and its ROI number: `D20130526T095207_IFCB013_00007`.
"""

import re

import polars as pl

_NEW = r"D\d{8}T\d{6}_IFCB\d+"
_OLD = r"IFCB\d+_\d{4}_\d{3}_\d{6}"
BIN_NAME = re.compile(f"{_NEW}|{_OLD}", re.ASCII)


def bin_of(names: pl.Expr) -> pl.Expr:
    """The bin named in the last part of each path or id; null where there is none."""
    return names.str.extract(rf"({_NEW}|{_OLD})[^/\\]*$")


def time_of(names: pl.Expr) -> pl.Expr:
    """The time of the bin named in each path or id; null where there is none."""
    bins = bin_of(names)
    spellings = {r"^D(\d{8}T\d{6})": "%Y%m%dT%H%M%S", r"_(\d{4}_\d{3}_\d{6})$": "%Y_%j_%H%M%S"}
    return pl.coalesce(
        bins.str.extract(part).str.to_datetime(form, time_unit="us", time_zone="UTC", strict=False)
        for part, form in spellings.items()
    )


def is_old_style(name: str) -> bool:
    return name.startswith("I")
