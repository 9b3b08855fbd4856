"""A cheap substitute for the refiner's masks, in frames with too many targets to refine."""

from torch import Tensor, nn
from torch.nn import functional

from faintspot.methods.cascade.patches import CELL
from faintspot.train.cascade.scout import CONTEXT_WIDTH


class CellDecoder(nn.Module):
    """From the scout's features of each cell, channels last, to a mask logit for each pixel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.head = nn.Conv2d(CONTEXT_WIDTH, width, 1), nn.Conv2d(width, CELL**2, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -3)

    def forward(self, context: Tensor) -> tuple[Tensor]:
        logits = self.head(self.hidden(context.permute(0, 3, 1, 2)).relu())
        return (functional.pixel_shuffle(logits, CELL),)
