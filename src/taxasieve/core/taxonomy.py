"""Where each label sits in a hierarchy of ranks."""

from pydantic import BaseModel, ConfigDict


class Taxonomy(BaseModel):
    """`ranks` runs from the root down. A label's lineage stops at its deepest known rank."""

    model_config = ConfigDict(frozen=True)

    ranks: tuple[str, ...]
    lineages: dict[str, tuple[str, ...]]
