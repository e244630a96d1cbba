"""A timm model as a PyTorch module from frames to features."""

from typing import Any, Self

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from taxasieve.core.errors import TaxasieveError
from taxasieve.networks.trunk import TrunkSettings


def _backbone(settings: TrunkSettings, channels: int) -> Any:
    """The timm model as a feature extractor: its last four stages, less those that are cut."""
    name = settings.backbone
    options: dict[str, Any] = {"features_only": True, "in_chans": channels}
    try:
        if getattr(timm.models.get_pretrained_cfg(name), "fixed_input_size", False):
            options["img_size"] = settings.size
        stages = list(range(len(timm.create_model(name, **options).feature_info)))[-4:]
    except (RuntimeError, TypeError, AssertionError) as error:
        raise TaxasieveError(f"Cannot use the backbone '{name}': {error}") from error
    stages = stages[: max(1, len(stages) - settings.cut)]
    options["out_indices"] = stages[-1:] if settings.design == "plain" else stages
    if settings.weights is not None:
        options["pretrained_cfg_overlay"] = {"file": settings.weights, "custom_load": False}
    try:
        return timm.create_model(name, pretrained=settings.pretrained, **options)
    except Exception as error:  # The hub's client, safetensors and torch each raise their own.
        raise TaxasieveError(_cannot_load(settings, error)) from error


def _cannot_load(settings: TrunkSettings, error: Exception) -> str:
    reason = str(error).strip().partition("\n")[0][:200]
    if settings.weights is not None:
        return (
            f"Cannot load {settings.weights} as weights of {settings.backbone} ({reason}). "
            "Name the backbone that the file belongs to with --backbone."
        )
    return (
        f"Cannot download the pretrained weights of {settings.backbone} ({reason}). Check the "
        "network connection. Without one, fetch model.safetensors from "
        f"https://huggingface.co/timm/{settings.backbone} elsewhere, and pass it with --weights, "
        "or for a companion network as its `weights` in --config."
    )


class TimmModule(nn.Module):
    """(n, size, size, channels) uint8 to (n, width) features.

    The multilayer design takes the mean and the maximum over the image of the last two blocks of
    each stage. Early layers carry the texture that tells plankton apart and that a photograph
    classifier's last layer has learnt to ignore.
    """

    def __init__(self, settings: TrunkSettings, colour: bool) -> None:
        super().__init__()
        channels = 3 if colour else 1
        self.backbone = _backbone(settings, channels)
        self.multilayer = settings.design == "multilayer"
        self.example = torch.zeros(2, settings.size, settings.size, channels, dtype=torch.uint8)
        pretraining = self.backbone.pretrained_cfg
        for name in ("mean", "std"):
            values = 255 * torch.tensor(pretraining[name], dtype=torch.float32)
            self.register_buffer(name, (values if colour else values.mean()).reshape(1, -1, 1, 1))
        try:
            with torch.no_grad():
                self.width = int(self.eval()(self.example).shape[1])
        except (RuntimeError, AssertionError) as error:
            raise TaxasieveError(
                f"{settings.backbone} cannot take images of {settings.size} px ({error}). "
                "Set another network.size in a configuration file."
            ) from error

    def stages(self, pixels: Tensor) -> list[Tensor]:
        centred = pixels.permute(0, 3, 1, 2).float() - self.get_buffer("mean")
        maps = self.backbone(centred / self.get_buffer("std"))
        if getattr(self.backbone, "output_fmt", None) == "NHWC":
            return [each.permute(0, 3, 1, 2) for each in maps]
        return list(maps)

    def forward(self, pixels: Tensor) -> Tensor:
        inner: list[Tensor] = []
        hooks = [
            block.register_forward_hook(lambda _block, _inputs, output: inner.append(output))
            for block in self._penultimate_blocks()
        ]
        maps = self.stages(pixels) + inner
        for hook in hooks:
            hook.remove()
        pooled = [functional.adaptive_avg_pool2d(each, 1) for each in maps]
        if self.multilayer:
            pooled += [functional.max_pool2d(m, [int(side) for side in m.shape[2:]]) for m in maps]
        return torch.cat(pooled, 1).flatten(1)

    def _penultimate_blocks(self) -> list[nn.Module]:
        if not self.multilayer or getattr(self.backbone, "output_fmt", None) == "NHWC":
            return []
        children = dict(self.backbone.named_children())
        names = self.backbone.feature_info.module_name()
        stages = [children.get(name.replace(".", "_")) for name in names]
        return [s[-2] for s in stages if isinstance(s, nn.Sequential) and len(s) > 1]

    def freeze(self, stages: int) -> None:
        """Stop training whatever the first `stages` stages depend on."""
        outputs = self.eval().stages(self.example)[:stages]
        if outputs:
            parameters = list(self.parameters())
            gradients = torch.autograd.grad(outputs[-1].sum(), parameters, allow_unused=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.requires_grad_(gradient is None)

    def train(self, mode: bool = True) -> Self:
        """Frozen layers keep their pretrained statistics too."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and not module.weight.requires_grad:
                module.eval()
        return self
