"""The joint loss of the scout and the refiner."""

from typing import NamedTuple

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor
from torch.nn import functional

from faintspot.methods.cascade.patches import CELL, PATCH_BORDER, PATCH_CELLS
from faintspot.train.cascade.cell_decoder import CellDecoder
from faintspot.train.cascade.refiner import Refiner, gather_patches, gather_pixel_patches
from faintspot.train.cascade.scout import Scout
from faintspot.train.neural.learner import (
    CropErrors,
    GraphSignature,
    Learner,
    compute_distillation_loss,
    compute_soft_iou,
)
from faintspot.train.neural.sampling import sample_bernoulli
from faintspot.train.recipe import Settings
from faintspot.train.single_frame.crops import Crops
from faintspot.train.single_frame.recipe import SingleFrameRecipe

_cross_entropy = functional.binary_cross_entropy_with_logits


class CascadeArchitecture(Settings):
    """Channel counts, from fine to coarse."""

    stem_width: PositiveInt
    scout_widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    refiner_widths: tuple[PositiveInt, PositiveInt, PositiveInt]
    decoder_width: NonNegativeInt
    """With 0 there is no cell decoder, and every candidate is refined."""


class LossWeights(Settings):
    scout: float
    cells: float
    mask: float
    decoded_mask: float
    pixel_entropy: float
    """Few of a patch's pixels are uncertain, so the mean cross-entropy is small beside the IoU."""
    false_alarms: float
    """Crops hold far more targets than frames do, so the refiner's false alarms count extra."""


class CascadeRecipe(SingleFrameRecipe):
    architecture: CascadeArchitecture
    loss: LossWeights
    soft_blob_penalty: float
    """A new model stores it. A fine-tuned one keeps that of its start."""
    enlargement_model: str = "cascade"
    """The model whose enlargement estimator a new model embeds: a name, a file, or "" for none."""


class _CellLabels(NamedTuple):
    """Maps at the scout's resolution."""

    is_target: Tensor
    target_weight: Tensor
    margin_weight: Tensor
    """Of the cells next to a target."""
    background: Tensor


class CascadeLearner(Learner):
    """The refiner trains on the batch's targets and on the scout's highest false peaks."""

    def __init__(self, recipe: CascadeRecipe) -> None:
        super().__init__()
        widths, self.loss_weights = recipe.architecture, recipe.loss
        self.scout = Scout(widths.stem_width, widths.scout_widths)
        self.refiner = Refiner(widths.refiner_widths)
        self.signatures = {
            "scout": GraphSignature({"image": (2, 3)}, ("logits", "context")),
            "refiner": GraphSignature(
                {"image": (2, 3), "context": (1, 2), "corners": (0,)},
                ("mask_logits", "cell_logits"),
            ),
        }
        self.decoder = CellDecoder(widths.decoder_width) if widths.decoder_width else None
        if self.decoder:
            self.signatures["decoder"] = GraphSignature({"context": (1, 2)}, ("mask_logits",))

    def make_graph_inputs(self, inputs: Tensor) -> dict[str, tuple[Tensor, ...]]:
        logits, context = self.scout(inputs)
        peaks = _sample_peak_patches(logits, torch.ones_like(logits), 2)
        past_the_border = torch.tensor([[0, -2, -3]])
        corners = torch.cat([peaks, past_the_border])
        arguments = {"scout": (inputs,), "refiner": (inputs, context, corners)}
        return arguments | ({"decoder": (context,)} if self.decoder else {})

    def compute_loss(self, batch: Crops) -> tuple[Tensor, CropErrors]:
        weights, labels, crop_count = self.loss_weights, _label_cells(batch), len(batch.image)
        logits, context = self.scout(batch.image)
        logits, foreground = logits.float(), labels.target_weight + labels.margin_weight
        scout_loss = _compute_cell_loss(logits, labels.is_target, foreground, labels.background)

        patch_count = crop_count * batch.image.shape[-1] // 128
        unknown = (foreground + labels.background == 0).float()
        searched = labels.background + unknown if self.teachers else labels.background
        on_targets = _sample_target_patches(batch.target, labels.target_weight, patch_count)
        on_peaks = _sample_peak_patches(logits.detach(), searched, patch_count * 3 // 4)
        corners = torch.cat([on_targets, on_peaks])
        masks, cells = (output.float() for output in self.refiner(batch.image, context, corners))
        # In a review, rejected detections fill the crops as much as targets do.
        false_weight = 1 if self.teachers else weights.false_alarms
        maps = torch.cat([labels.is_target, foreground, false_weight * labels.background], 1)
        maps = gather_patches(maps.permute(0, 2, 3, 1), corners)[..., 1:-1, 1:-1]
        cell_loss = _compute_cell_loss(cells[..., 1:-1, 1:-1], *maps.split(1, 1))
        mask_loss = _compute_mask_loss(masks, batch, corners, weights.pixel_entropy)

        for teacher in self.teachers:
            teacher_logits, teacher_context = teacher.scout(batch.image)
            teacher_masks, teacher_cells = teacher.refiner(batch.image, teacher_context, corners)
            cell_weight = weights.false_alarms * gather_patches(
                unknown.permute(0, 2, 3, 1), corners
            )
            is_unknown = 1 - torch.maximum(batch.known, batch.target)
            pixel_weight = gather_pixel_patches(is_unknown, corners) * weights.pixel_entropy
            scout_loss += compute_distillation_loss(logits, teacher_logits, unknown)
            cell_loss += compute_distillation_loss(cells, teacher_cells, cell_weight)
            mask_loss += (
                compute_distillation_loss(masks, teacher_masks, pixel_weight) / masks.numel()
            )
        loss = (
            weights.scout * scout_loss / crop_count
            + weights.cells * cell_loss / patch_count
            + weights.mask * mask_loss
        )
        if self.decoder:
            (decoded,) = self.decoder(gather_patches(context, on_targets).permute(0, 2, 3, 1))
            loss += weights.decoded_mask * _compute_mask_loss(
                decoded.float(), batch, on_targets, weights.pixel_entropy
            )
        return loss, CropErrors.measure(logits.sigmoid(), labels.is_target, labels.background)


def _label_cells(batch: Crops) -> _CellLabels:
    """A target's core has most weight. A target or a flock has less than its number of cells."""
    # Rounded means of 0 and 1 replace maxima here, and are several times faster.
    is_target = functional.avg_pool2d(batch.target.round(), CELL).ceil()
    is_near = _sum_window(is_target, 3).clamp(max=1)
    known = torch.maximum(is_target, functional.avg_pool2d(batch.known, CELL).floor())
    coverage = functional.avg_pool2d(batch.target, CELL) * is_target
    core = (coverage / functional.max_pool2d(coverage, 3, 1, 1).clamp(min=1e-3)).square()
    crowding = is_target.sum((1, 2, 3), keepdim=True).clamp(min=80) / 80
    target_weight = 1.5 * core / (_sum_window(core, 5).clamp(min=1) ** 0.75 * crowding)
    margin_weight = 0.04 * (is_near - is_target) * known
    return _CellLabels(is_target, target_weight, margin_weight, (1 - is_near) * known)


def _compute_cell_loss(
    logits: Tensor, is_target: Tensor, foreground: Tensor, background: Tensor
) -> Tensor:
    """A false alarm counts about once, as in scoring, however many cells it covers."""
    false_score = logits.detach().sigmoid() * background
    fraction = false_score / _sum_window(false_score, 3).clamp(min=1e-9)
    weight = foreground + background * (fraction + 0.1)
    return _cross_entropy(logits, is_target, weight, reduction="sum")


def _compute_mask_loss(
    logits: Tensor, batch: Crops, corners: Tensor, entropy_weight: float
) -> Tensor:
    """Empty patches have little weight: the score decides presence, and the mask only extent."""
    inner = slice(PATCH_BORDER, -PATCH_BORDER)
    target, known = (gather_pixel_patches(array, corners) for array in (batch.target, batch.known))
    logits, target, known = (array[..., inner, inner] for array in (logits, target, known))
    has_target = (target.amax((1, 2, 3)) > 0.5).float()
    weight = torch.maximum(known, target) * (0.1 + 0.9 * has_target[:, None, None, None])
    probability = logits.sigmoid() * weight
    patch_losses = (1 - compute_soft_iou(probability, target, (1, 2, 3))) * has_target
    return (
        entropy_weight * _cross_entropy(logits, target, weight)
        + patch_losses.sum() / has_target.sum().clamp(min=1)
        + (1 - compute_soft_iou(probability, target, (0, 1, 2, 3)))
    )


def _sum_window(cells: Tensor, size: int) -> Tensor:
    return functional.avg_pool2d(cells, size, 1, size // 2, divisor_override=1)


def _unravel_cells(indices: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the crop index, and the row and column, of flat indices into square maps."""
    return indices[:, None] // size**2, torch.stack([indices // size % size, indices % size], 1)


def _sample_target_patches(target: Tensor, target_weight: Tensor, count: int) -> Tensor:
    """Return corners about as well centred as at inference, and some as badly as on its grid."""
    coverage = functional.avg_pool2d(target, CELL)
    weight = target_weight / _sum_window(target_weight, 5).clamp(min=1)
    weight = weight / weight.sum((1, 2, 3), keepdim=True).clamp(min=5)  # Limits a flock's share.
    keys = weight.flatten() / torch.empty_like(weight).flatten().exponential_()
    crop_index, cell = _unravel_cells(keys.topk(count).indices, coverage.shape[-1])
    window = gather_patches(coverage.permute(0, 2, 3, 1), torch.cat([crop_index, cell - 3], 1))
    window, offsets = window[:, 0, :7, :7], torch.arange(-3, 4, device=coverage.device)
    shift = torch.stack([(window.sum(axis) * offsets).sum(1) for axis in (2, 1)], 1)
    shift = shift / window.sum((1, 2))[:, None].clamp(min=1e-6)
    jitter = torch.randn_like(shift) * torch.where(sample_bernoulli(shift, 0.2), 1.5, 0.35)
    return _get_corners(crop_index, cell + shift + jitter)


def _sample_peak_patches(logits: Tensor, searched: Tensor, count: int) -> Tensor:
    is_peak = (logits == functional.max_pool2d(logits, 5, 1, 2)) & (searched > 0)
    indices = torch.where(is_peak, logits, -torch.inf).flatten().topk(count).indices
    crop_index, cell = _unravel_cells(indices, logits.shape[-1])
    return _get_corners(crop_index, cell + 0.5 * torch.randn(cell.shape, device=cell.device))


def _get_corners(crop_index: Tensor, centre: Tensor) -> Tensor:
    return torch.cat([crop_index, (centre - (PATCH_CELLS - 1) / 2).round().long()], 1)
