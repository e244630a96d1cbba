"""SieveNet's shape: plain convolutions, each followed by a ReLU, which is what int8 runs best."""

from typing import NamedTuple


class Layer(NamedTuple):
    width: int
    kernel: int = 3
    stride: int = 1


# The first layer reads blocks of 2 x 2 pixels, since int8 kernels want channels in fours.
BLOCK = 2
# A frame's levels above its background are divided by this.
INPUT_SCALE = 64.0
# 43 million multiplications at 64 px.
LAYERS = (
    Layer(32),
    *(Layer(48, stride=2), Layer(48)),
    *(Layer(96, stride=2), Layer(96), Layer(96)),
    *(Layer(224, stride=2), Layer(224), Layer(224)),
    Layer(512, kernel=1),
)
