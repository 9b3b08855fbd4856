"""Layers that the networks share."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


class Conv(nn.Sequential):
    """A convolution and its batch norm."""

    def __init__(
        self, inputs: int, outputs: int, size: int = 3, stride: int = 1, padded: bool = True
    ) -> None:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2 * padded, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs))


def fold_batch_norms(network: nn.Module) -> None:
    """Merge each batch norm into its convolution: the form that is exported and fine-tuned."""
    for layer in list(network.eval().modules()):
        if isinstance(layer, Conv) and len(layer) == 2:
            convolution, norm = layer
            assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
            layer[0] = fuse_conv_bn_eval(convolution, norm)
            del layer[1]


def make_conv_relu(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(Conv(inputs, outputs, size, stride), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """Two convolutions with a skip connection."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            make_conv_relu(inputs, outputs, 3, stride), Conv(outputs, outputs)
        )
        is_identity = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if is_identity else Conv(inputs, outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(self.body(features) + self.shortcut(features))


def make_conv_stack(width: int, depth: int) -> nn.Module:
    """`depth` convolutions of one width, each pair of them residual."""
    pairs = [Residual(width, width) for _ in range(depth // 2)]
    return nn.Sequential(*pairs, *[make_conv_relu(width, width) for _ in range(depth % 2)])


class Encoder(nn.ModuleList):
    """The contracting path of a U-Net: each level halves the resolution."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__(
            nn.Sequential(make_conv_relu(fine, coarse, stride=2), make_conv_stack(coarse, depth))
            for (fine, coarse), depth in zip(pairwise(widths), depths, strict=True)
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        levels = [features]
        for level in self:
            levels.append(level(levels[-1]))
        return levels


class Decoder(nn.Module):
    """The expanding path of a U-Net. `widths` and `depths` run from fine to coarse."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(Conv(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.mix = nn.ModuleList(map(make_conv_stack, widths, depths, strict=False))

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        features = levels[-1]
        for index in reversed(range(len(self.mix))):
            narrowed = self.narrow[index](features)
            upsampled = functional.interpolate(narrowed, scale_factor=2.0).to(narrowed.dtype)
            features = self.mix[index](levels[index] + upsampled)
        return features


def make_head(width: int, bias: float) -> nn.Conv2d:
    """One logit per position. `bias` starts low because targets are rare."""
    layer = nn.Conv2d(width, 1, 1)
    assert layer.bias is not None
    nn.init.constant_(layer.bias, bias)
    return layer
