"""The settings of a training run. docs/configuration.md describes each one."""

from typing import Annotated, Literal, Self

from pydantic import Field

from taxasieve.core.errors import require_extra
from taxasieve.networks.dinov2.trunk import DinoV2
from taxasieve.networks.registry import entry_of
from taxasieve.networks.sievenet.trunk import SieveNet
from taxasieve.networks.timm.trunk import Timm
from taxasieve.networks.trunk import Settings, Trunk, TrunkSettings
from taxasieve.store.items import ReadOptions

Share = Annotated[float, Field(gt=0, lt=1)]
Augmentation = Literal["flips", "turns", "rotation", "brightness", "saturation"]
Views = Annotated[int, Field(ge=1, le=8)]
# A setting that is not saved where it is unset, since stored studies are named after the others.
Omissible = Annotated[float | None, Field(exclude_if=lambda value: value is None)]

SIEVENET, DINOV2, RESNET = SieveNet.name, DinoV2.name, Timm.name
THESIS_AUGMENTATION: tuple[Augmentation, ...] = ("flips", "brightness", "saturation")


class Schedule(Settings):
    epochs: int = Field(default=30, ge=0, le=10_000)
    batch: int = Field(default=256, ge=2, le=8192)
    rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    decay: Literal["cosine", "halving", "inception"] = "cosine"


class HeadSettings(Schedule):
    hidden: int = Field(default=512, ge=0, le=8192)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    views: int = Field(default=8, ge=1, le=32)
    # Whatever the size of the data, the epochs are adjusted to keep the steps within these.
    min_steps: int = Field(default=300, ge=1)
    max_steps: int = Field(default=6000, ge=1)
    discriminant: bool | None = Field(default=None, exclude_if=lambda value: value is None)


class FineTuning(Schedule):
    epochs: int = Field(default=0, ge=0, le=10_000)
    batch: int = Field(default=64, ge=2, le=8192)
    rate: float = Field(default=1e-3, gt=0)
    frozen_stages: int = Field(default=0, ge=0)
    augment: tuple[Augmentation, ...] = ()
    # Without a GPU, the epochs are cut so that no more images than this are shown. 0: no limit.
    cpu_images: int = Field(default=0, ge=0)
    # 0: one for each GPU, or a single one on the CPU.
    processes: int = Field(default=0, ge=0, le=64)


class Network(TrunkSettings):
    fine_tuning: FineTuning = FineTuning()

    @property
    def entry(self) -> type[Trunk]:
        return entry_of(self.backbone)

    def trunk(self, colour: bool = False, seed: int = 0, threads: int = 1) -> Trunk:
        return self.entry(self, colour, seed, threads)

    @property
    def timed(self) -> bool:
        """Whether it is fine-tuned within the run's `minutes`."""
        return self.fine_tuning.epochs > 0 and self.entry.tuning in ("sievenet", "dinov2")

    @property
    def view_cost(self) -> float:
        """The time of one view, with SieveNet's at 64 px as 1."""
        return (self.size / 64) ** 2 * self.entry.view_cost

    def frozen(self) -> Self:
        """The same network without fine-tuning."""
        return self.model_copy(update={"fine_tuning": FineTuning()})


class Loss(Settings):
    name: Literal["cross-entropy", "focal", "logit-adjusted", "balanced-softmax"] = "cross-entropy"
    weights: Literal["none", "one-minus-frequency", "inverse-frequency", "class-balanced"] = "none"
    scaling: Literal["mean-one", "published"] = "mean-one"
    gamma: float = Field(default=2.0, ge=0)
    alpha: float = Field(default=1.0, gt=0)
    beta: Share | None = None
    tau: float = Field(default=0.5, ge=0)


class Detector(Settings):
    targets: tuple[str, ...] = ()
    background: str | None = None
    recall: Share = 0.95
    method: Literal["background-taxa", "background-class", "outlier-exposure"] = "background-taxa"
    sampling: Literal["all", "random", "balanced", "hard", "mixed"] = "all"
    per_target: bool = False
    gamma: float = Field(default=0.05, gt=0, le=1)
    alpha: float = Field(default=0.5, gt=0)
    target_cap: int = Field(default=0, ge=0)
    mining_epochs: int = Field(default=15, ge=1, le=10_000)
    gate_size: int = Field(default=32, ge=0, le=1024)
    views: Views = 4
    distance: Omissible = Field(default=None, ge=0)


class Split(Settings):
    test: float = Field(default=0.2, ge=0, le=0.6)
    val: float = Field(default=0.1, gt=0, le=0.35)


class Config(Settings):
    recipe: str = "quick"
    seed: int = Field(default=0, ge=0, lt=2**32)
    data: str | None = None
    specimen: str | None = None
    find_specimens: bool = Field(default=True, exclude_if=lambda value: value)
    sample: str | None = None
    time: str | None = None
    fold: int = Field(default=1, ge=1)
    unvalidated: bool = False
    nested: bool = Field(default=False, exclude_if=lambda value: not value)
    taxonomy: str | None = None
    importance: str | None = None
    reviews: tuple[str, ...] = ()
    previous: str | None = None
    classes: str | None = Field(default=None, exclude_if=lambda value: value is None)
    precision: Share = 0.9
    trust_level: Share = 0.8
    views: Views = 1
    minutes: Omissible = Field(default=None, gt=0, le=14_400)
    prior_adjustment: float | None = Field(default=None, ge=0, le=1)
    sampling: Literal["none", "oversample", "undersample", "oversample-continued"] = "none"
    augment: tuple[Augmentation, ...] = ("flips", "turns")
    split: Split = Split()
    loss: Loss = Loss()
    head: HeadSettings = HeadSettings()
    network: Network = Network()
    companions: tuple[Network, ...] = ()
    second_look: Network | None = Field(default=None, exclude_if=lambda value: value is None)
    # `train` sets the first where no network is named. After its trial, it sets the second instead.
    choose_networks: bool = Field(default=False, exclude_if=lambda value: not value)
    networks_chosen: bool = Field(default=False, exclude_if=lambda value: not value)
    detector: Detector = Detector()

    @property
    def prior_strength(self) -> float:
        """`prior_adjustment`. Unset, it is 0.3 unless a loss or sampling favours rare classes."""
        if self.prior_adjustment is not None:
            return self.prior_adjustment
        neutral_loss = self.loss.name in ("cross-entropy", "focal") and self.loss.weights == "none"
        return 0.3 if neutral_loss and self.sampling == "none" else 0.0

    @property
    def networks(self) -> tuple[Network, ...]:
        return self.network, *self.companions

    @property
    def every_network(self) -> tuple[Network, ...]:
        return *self.networks, *filter(None, [self.second_look])

    @property
    def fine_tunes(self) -> bool:
        return any(each.fine_tuning.epochs for each in self.every_network)

    def require_libraries(self) -> None:
        for network in self.every_network:
            if network.fine_tuning.epochs:
                require_extra("train", f"Fine-tuning (the recipe {self.recipe})", "torch")
            require_extra("train", f"The backbone {network.backbone}", *network.entry.libraries)

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(
            self.specimen, self.sample, self.fold, self.unvalidated, self.time, self.nested
        )
