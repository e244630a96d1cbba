"""Review marks that random checks have set, in place of the model's own for the audited samples."""

from pathlib import Path

import polars as pl
from pydantic import BaseModel

from taxasieve.core.files import write_text
from taxasieve.store.review.decisions import REVIEW_FOLDER

_SURE = pl.col("confidence").clip(0.01, 0.999)
# What `CheckedMarks.factors` multiply.
TERMS = {
    "confidence": (_SURE / (1 - _SURE)).log(),
    "novelty": -(1.01 - pl.col("novelty")).log(),
    "unfamiliar": pl.col("unfamiliar").fill_null(0),
}
MARKED_BY = ["sample", "prediction", *TERMS]


class CheckedMarks(BaseModel):
    """An answer's log odds of being right are its class's offset, plus the factors times `TERMS`.

    It is marked below the `level`, and always if there is none.
    """

    model_fingerprint: str
    samples: list[str]
    offsets: dict[str, float]
    factors: list[float]
    level: float | None

    @property
    def needs_review(self) -> pl.Expr:
        odds = pl.col("prediction").replace_strict(self.offsets, return_dtype=pl.Float64)
        odds += pl.sum_horizontal(f * x for f, x in zip(self.factors, TERMS.values(), strict=True))
        audited = pl.col("sample").fill_null("").is_in(self.samples), pl.col("confidence") >= 0
        marked = pl.lit(True) if self.level is None else odds < self.level
        return pl.when(*audited).then(marked).otherwise("needs_review").alias("needs_review")


def _path(folder: Path) -> Path:
    return folder / REVIEW_FOLDER / "marks.json"


def load_marks(folder: Path, model_fingerprint: str) -> CheckedMarks | None:
    """They are worked out from the checks, so a file that is damaged counts as none."""
    try:
        marks = CheckedMarks.model_validate_json(_path(folder).read_bytes())
    except (OSError, ValueError):
        return None
    return marks if marks.model_fingerprint == model_fingerprint else None


def store_marks(folder: Path, marks: CheckedMarks | None) -> None:
    if marks is None:
        _path(folder).unlink(missing_ok=True)
    else:
        write_text(_path(folder), marks.model_dump_json())
