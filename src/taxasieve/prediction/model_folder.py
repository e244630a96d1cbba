"""The model folder: a manifest, ONNX networks, and what counting and review need from training."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath, write_bytes, write_parquet, write_text
from taxasieve.core.manifests import MANIFEST, read_manifest
from taxasieve.imaging.viewing import FRAMING_VERSIONS, Framing
from taxasieve.prediction.model_file import unpacked
from taxasieve.store.migrations import learnt_from_specimens
from taxasieve.store.pooling import MEAN, LearntPooling, ModelPooling, pooling_of
from taxasieve.store.results import (
    EXAMPLES,
    LEARNT_CHECKS,
    VALIDATION,
    CountingPlan,
    ResultsManifest,
)
from taxasieve.store.taxonomy import Taxonomy

FORMAT_VERSION = 4
EXAMPLE_SCHEMA = pl.Schema(
    {"label": pl.String(), "png": pl.Binary(), "width": pl.Int32(), "height": pl.Int32()}
)


class Member(BaseModel):
    """A trunk (uint8 squares to features) and a head (features and sizes to evidence, novelty)."""

    size: int
    framing: Framing = "square"
    framing_version: int = 1
    # The trunk that a CPU runs: int8, unless that cost too much. A GPU runs the float one.
    trunk: str
    float_trunk: str
    head: str


class SecondLook(BaseModel):
    """A slower network sees the images whose best class leads the next by less than `lead`."""

    lead: float
    # Its share of their evidence.
    weight: float
    # In place of `lead`, for the mean evidence of a specimen's images.
    specimen_lead: float = 0.0
    # Once k of a specimen's n images are seen, it is sure from a lead of this x sqrt(1/k - 1/n).
    # Without one, each image is taken by itself.
    sure_lead: float | None = None
    # An image that puts another class further than this ahead of its specimen's is seen anyway.
    dissent: float = 0.0


class Cascade(BaseModel):
    """How much work an image gets. The levels apply to its highest evidence."""

    views: int = 1
    # The numbers of the views in the order that they are taken, unless that is from 0 up.
    order: tuple[int, ...] = ()
    # The gate, a small network, rejects what it scores below this level.
    gate_level: float | None = None
    # An image gets a second view only between these levels, which narrow with each further view.
    recheck: tuple[float, float] | None = None
    # Likewise, it gets one only if its best class leads the next by less than this.
    lead: float | None = None
    second_look: SecondLook | None = None

    @property
    def view_numbers(self) -> Sequence[int]:
        return self.order[: self.views] or range(self.views)

    @property
    def by_specimen(self) -> bool:
        """Whether an image's work depends on the other images of its specimen."""
        return self.second_look is not None and self.second_look.sure_lead is not None


class Reliability(BaseModel):
    """How likely a classifier's answer is to be right, if the image is of a class that it knows."""

    # The log odds are the first, and the others times the confidence's log odds and the normal
    # score of the novelty.
    factors: tuple[float, float, float]
    # The mean chance that a sample's unmarked answers must have, for the precision asked for.
    aim: float
    # Whether the factors were learnt on held-out days, sites or samples.
    backtested: bool
    # When the first and the last training image were taken, in days since 1970.
    period: tuple[float, float] | None = None


class Sketcher(BaseModel):
    """The network that gives a few numbers for what an image looks like, from the first trunk."""

    file: str
    # The usual cosine distance between the sketches of two images of one class.
    spread: float


class DecisionRule(BaseModel):
    """From evidence to an answer: probabilities are softmax(scale x evidence + bias)."""

    scale: float
    bias: list[float]
    # For each class, the confidence below which a prediction is marked for review.
    thresholds: list[float]
    # A detector accepts its best target if the evidence exceeds this; `other` has a logit of 0.
    acceptance: float | None = None
    # Evenly spaced quantiles of the validation images' raw novelty, and the share left unmarked.
    novelty_quantiles: list[float]
    novelty_limit: float
    pooling: LearntPooling = MEAN
    reliability: Reliability | None = None


class ModelManifest(BaseModel):
    format: Literal["taxasieve-model"] = "taxasieve-model"
    format_version: int = FORMAT_VERSION
    kind: Literal["classifier", "detector"]
    classes: list[str]
    taxonomy: Taxonomy | None = None
    colour: bool
    # The value that was white in the training images, if they had more than 8 bits.
    white: float | None = None
    members: list[Member]
    gate: Member | None = None
    # The network of the cascade's second look.
    second: Member | None = None
    sketcher: Sketcher | None = None
    cascade: Cascade
    rule: DecisionRule
    # The precision asked for; a taxonomic rank is given where it is at least this probable.
    precision: float
    # The range that each of the preprocessing measures had in the training images.
    appearance: dict[str, tuple[float, float]]
    # Whether the training data had specimens, whoever named them, or unnamed repeated views.
    has_specimens: bool = False
    # The column or regex that named them, unless a table's `specimen` or the instrument did.
    specimen: str | None = None
    counting: CountingPlan = CountingPlan()
    provenance: dict[str, Any] = {}
    checksums: dict[str, str] = {}
    # The SHA-256 of this manifest's other fields, as saved.
    fingerprint: str = ""

    @property
    def was_mismeasured(self) -> bool:
        """Whether results of format 3 or earlier that this model predicted must be redone.

        For a colour model, those releases took the background's grey level as the mean of the
        channels, unlike training. A run's own `results` came from training, and are right.
        """
        return self.colour and self.format_version < 4

    @property
    def pooling(self) -> ModelPooling:
        return pooling_of(self.kind, self.rule.pooling)


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    manifest: ModelManifest
    # What was opened. For a zip file, `folder` is in this machine's cache, which others lack.
    source: Path

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    @property
    def precision(self) -> float:
        return self.manifest.precision

    def begin_results(self, folder: Path, inputs: Sequence[str]) -> ResultsManifest:
        """Copy what counting and review need to `folder`. The manifest is still to be saved."""
        write_bytes(folder / VALIDATION, (self.folder / VALIDATION).read_bytes())
        if LEARNT_CHECKS in self.manifest.checksums:
            write_bytes(folder / LEARNT_CHECKS, (self.folder / LEARNT_CHECKS).read_bytes())
        if (examples := self.folder / EXAMPLES).exists():
            write_bytes(folder / EXAMPLES, examples.read_bytes())
        else:
            write_parquet(folder / EXAMPLES, EXAMPLE_SCHEMA.to_frame())
        return ResultsManifest(
            model_fingerprint=self.fingerprint,
            model_path=str(self.folder),
            kind=self.manifest.kind,
            classes=self.manifest.classes,
            thresholds=self.manifest.rule.thresholds,
            taxonomy=self.manifest.taxonomy,
            precision=self.precision,
            pooling=self.manifest.rule.pooling,
            counting=self.manifest.counting,
            sketch_spread=sketcher.spread if (sketcher := self.manifest.sketcher) else None,
            inputs=list(inputs),
        )


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def save_model(folder: Path, manifest: ModelManifest, files: Mapping[str, bytes]) -> StoredModel:
    """The manifest comes last, so a model that has one is whole."""
    for name, data in files.items():
        write_bytes(folder / name, data)
    checksums = {name: _sha256(data) for name, data in files.items()}
    manifest = manifest.model_copy(update={"checksums": checksums, "fingerprint": ""})
    manifest.fingerprint = _sha256(manifest.model_dump_json(indent=1).encode())
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=1))
    return StoredModel(folder, manifest, folder)


def open_model(path: StrPath) -> StoredModel:
    """Open `RUN`, `RUN/model` or a model's zip file, checking every file against its checksum.

    The example images may be absent, since no answer depends on them.
    """
    folder = source = Path(path).resolve()
    if folder.is_file() and folder.suffix.lower() == ".zip":
        folder = unpacked(folder)
    elif (folder / "model").is_dir():
        folder /= "model"
    manifest = read_manifest(ModelManifest, folder / MANIFEST, "model folder", FORMAT_VERSION)
    # Read as text, since version control on Windows may have changed the line ends.
    unsigned = (folder / MANIFEST).read_text(encoding="utf-8").replace(manifest.fingerprint, "")
    if _sha256(unsigned.encode()) != manifest.fingerprint:
        raise _damaged(folder, f"{MANIFEST} was changed after training")
    for name, checksum in manifest.checksums.items():
        if name == EXAMPLES and not (folder / name).exists():
            continue
        if Path(name).name != name or not (folder / name).is_file():
            raise _damaged(folder, f"{name} is missing")
        if _sha256((folder / name).read_bytes()) != checksum:
            raise _damaged(folder, f"{name} does not match its checksum")
    for member in filter(None, [*manifest.members, manifest.gate, manifest.second]):
        if member.framing_version != (known := FRAMING_VERSIONS[member.framing]):
            raise TaxasieveError(
                f"{folder} needs version {member.framing_version} of the '{member.framing}' "
                f"framing of images, and this taxasieve has version {known}. Use the release that "
                "trained it, or train again."
            )
    if manifest.format_version < 4 and learnt_from_specimens(folder / VALIDATION):
        rule = specimen_rule(manifest.provenance.get("settings", {}).get("specimen"))
        manifest = manifest.model_copy(update={"has_specimens": True, "specimen": rule})
    return StoredModel(folder, manifest, source)


def specimen_rule(option: str | None) -> str | None:
    """What a model keeps of --specimen. A column called `specimen` is read without being named."""
    return None if option is None or option.lower() == "specimen" else option


def _damaged(folder: Path, how: str) -> TaxasieveError:
    return TaxasieveError(
        f"The model folder {folder} is damaged: {how}. Restore it from a copy, or train again."
    )
