"""The kinds of network that `backbone` can name."""

from taxasieve.core.errors import TaxasieveError, nearest
from taxasieve.networks.dinov2.trunk import DinoV2
from taxasieve.networks.sievenet.trunk import FirstSieveNet, SieveNet
from taxasieve.networks.timm.trunk import Timm
from taxasieve.networks.trunk import Trunk

# They are asked in this order. timm is last, because asking it loads PyTorch.
TRUNKS: list[type[Trunk]] = [
    SieveNet,
    FirstSieveNet,
    DinoV2,
    Timm,
]


def entry_of(backbone: str) -> type[Trunk]:
    for entry in TRUNKS:
        if entry.offers(backbone):
            return entry
    known = [name for entry in TRUNKS for name in entry.backbones()]
    raise TaxasieveError(
        f"There is no backbone '{backbone}'. The nearest are {nearest(backbone, known)}."
    )
