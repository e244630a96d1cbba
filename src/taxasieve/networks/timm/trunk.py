"""Any of timm's models that gives feature maps. PyTorch is loaded only once one is used."""

from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from taxasieve.networks.trunk import Trunk
from taxasieve.store.images import Pixels

if TYPE_CHECKING:
    from taxasieve.networks.timm.module import TimmModule

_TUNING = {
    "epochs": 40,
    "rate": 2e-3,
    "frozen_stages": 1,
    "augment": ["rotation"],
    "cpu_images": 340_000,
}
_TUNING_OPTIONS = (*_TUNING, "batch", "weight_decay", "decay", "processes")


class Timm(Trunk):
    name = "resnet18.a1_in1k"
    recipes: ClassVar[dict[str, Any]] = {
        "fast": {"network": {"size": 48}},
        "accurate": {"network": {"size": 64, "fine_tuning": _TUNING}, "companions": [{"size": 80}]},
    }
    options = ("pretrained", "cut", "design", *_TUNING_OPTIONS)
    libraries = ("torch", "timm", "accelerate", "onnxscript")
    tuning = "by_epochs"
    checks_int8 = True
    spares_views = False
    view_cost, export_cost = 3, 400_000

    @classmethod
    def installed(cls) -> bool:
        return all(map(find_spec, cls.libraries))

    @classmethod
    def offers(cls, backbone: str) -> bool:
        """Without timm its names are unknown, and training then says how to install it."""
        if backbone == cls.name or not cls.installed():
            return True
        import timm

        return bool(timm.is_model(backbone))

    @classmethod
    def backbones(cls) -> list[str]:
        import timm

        return list(timm.list_models())

    @cached_property
    def module(self) -> "TimmModule":
        """Fine-tuning changes it in place."""
        import torch

        from taxasieve.networks.timm.module import TimmModule

        torch.set_num_threads(self.threads)
        torch.manual_seed(self.seed)
        return TimmModule(self.settings, self.colour)

    @cached_property
    def _exported(self) -> bytes:
        from taxasieve.networks.timm import export

        return export.to_onnx(self.module, {"pixels": self.module.example}, ["features"])

    def float_graph(self) -> bytes:
        return self._exported

    def int8_graph(self, frames: Pixels | None) -> bytes | None:
        from taxasieve.networks.timm import export

        return None if frames is None else export.quantise(self._exported, frames)

    def weights(self) -> dict[str, np.ndarray]:
        state = self.module.backbone.state_dict()
        return {name: value.contiguous().numpy() for name, value in state.items()}
