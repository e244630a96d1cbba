"""Class-score files, version 3, as the IFCB dashboard, pyifcb and iRfcb read them.

The WHOI and the Swedish classifiers write different extra datasets. Both sets are written here.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np

from taxasieve.core.files import atomic
from taxasieve.formats.instruments.ifcb.names import is_old_style

UNCLASSIFIED = "unclassified"
# Letters that Unicode does not take apart into an ASCII letter and an accent.
_SPELLINGS = str.maketrans(
    dict(zip("\u03bcøØđĐłŁ\u00d7\u2013\u2014", "uoOdDlLx--", strict=True))
    | {"æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe", "ß": "ss"}
)


@dataclass(frozen=True)
class Classifier:
    """A model as the files name it, in ASCII. Below a threshold, an image is unclassified."""

    name: str
    labels: Sequence[str]
    thresholds: Sequence[float]


def ascii_labels(labels: Sequence[str]) -> list[str]:
    """Spell labels in ASCII, which is how pyifcb decodes them, and keep them distinct."""
    taken = {label for label in labels if label.isascii()}
    spelled = []
    for label in labels:
        if not label.isascii():
            parts = unicodedata.normalize("NFKD", label).translate(_SPELLINGS)
            letters = (c for c in parts if not unicodedata.combining(c))
            label = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in letters)
            while label in taken:
                label += "_"
            taken.add(label)
        spelled.append(label)
    return spelled


def scores_path(root: Path, name: str, flat: bool = False) -> Path:
    """`D2022/D20220522/<bin>_class.h5`, or `D2012/D2012_028/...` for an old bin; or no folders."""
    if flat:
        return root / f"{name}_class.h5"
    day = "D" + "_".join(name.split("_")[1:3]) if is_old_style(name) else name[:9]
    return root / day[:5] / day / f"{name}_class.h5"


def stamp_of(path: Path) -> str | None:
    """The stamp that a file was written with; None if it is absent, damaged or not ours."""
    try:
        with h5py.File(path, locking=False) as file:
            return str(file["metadata"].attrs["taxasieve_stamp"])
    except (OSError, KeyError):
        return None


def write_scores(
    path: Path,
    classifier: Classifier,
    rois: np.ndarray,
    scores: np.ndarray,
    accepted: np.ndarray,
    stamp: str,
) -> None:
    """Write one bin: ROI numbers (N), scores (N, C), and each accepted class (N; -1 for none)."""
    text = h5py.string_dtype("ascii")
    names = np.array([*classifier.labels, UNCLASSIFIED], text)
    top = scores.argmax(axis=1)
    datasets = {
        "output_scores": scores.astype(np.float64),
        "output_classes": top.astype(np.float16),
        "roi_numbers": rois.astype(np.int32),
        "class_labels": names[:-1],
        "class_name_auto": names[top],
        "class_name": names[accepted],
        "classifier_name": np.array([classifier.name], text),
        "thresholds": np.array(classifier.thresholds, np.float64),
    }
    with atomic(path) as temporary, h5py.File(temporary, "w", locking=False) as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, compression="gzip", compression_opts=1)
        file.create_dataset("metadata", data=h5py.Empty("f")).attrs.update(
            version="v3",
            model_id=classifier.name,
            timestamp=datetime.now(UTC).isoformat(timespec="seconds"),
            bin_id=path.name.removesuffix("_class.h5"),
            taxasieve_stamp=stamp,
        )
