"""The class network: one branch on an image patch, and a linear one on the track's path."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from faintspot.methods.motion.class_inputs import PATCH_SIZE, compute_path_features
from faintspot.train.job import Job
from faintspot.train.motion.row_trees import TrainingRows
from faintspot.train.neural.blocks import fold_batch_norms, make_conv_relu
from faintspot.train.neural.export import export_network
from faintspot.train.neural.learner import GraphSignature
from faintspot.train.neural.sampling import sample_bernoulli, sample_log_uniform, sample_uniform

_PEAK_RADIUS = 3
_BACKGROUND_LEVEL = 0.08
"""Pixels below this fraction of the target's contrast are zeroed, since they identify the scene."""
_WINDOW_SIGMA = 8.0
_PATCH_LOGIT_WEIGHT = 0.5
"""On new scenes, the patch branch is overconfident."""
_PATH_NOISE = 0.3
"""In standard deviations of each feature. It keeps the path branch from relying on one of them."""
_BATCH_SIZE = 96
_LEARNING_RATE, _WEIGHT_DECAY, _LABEL_SMOOTHING = 0.01, 0.05, 0.05
_SIGNATURE = GraphSignature({"patches": (0,), "path": (0,)}, ("probabilities",))


class ClassNetwork(nn.Module):
    """`path` holds the training rows' path features, whose statistics standardise the input."""

    def __init__(self, class_count: int, path: Tensor) -> None:
        super().__init__()
        self.body = nn.Sequential(
            make_conv_relu(1, 16, 5, 2), make_conv_relu(16, 32, 3, 2), make_conv_relu(32, 32, 3, 2)
        )
        self.patch_head = nn.Sequential(nn.Dropout(0.2), nn.Linear(32, class_count))
        self.path_head = nn.Linear(path.shape[1], class_count)
        nn.init.zeros_(self.path_head.weight)
        self.path_mean, self.path_std = nn.Buffer(path.mean(0)), nn.Buffer(path.std(0) + 1e-3)
        offsets = (torch.arange(PATCH_SIZE) - PATCH_SIZE // 2) / _WINDOW_SIGMA
        self.window = nn.Buffer(torch.exp(-(offsets**2 + offsets[:, None] ** 2) / 2))

    def compute_branch_logits(self, patches: Tensor, path: Tensor) -> tuple[Tensor, Tensor]:
        foreground = (_normalize_patches(patches) - _BACKGROUND_LEVEL).clamp(0, 1) * self.window
        patch_logits = self.patch_head(self.body(foreground).mean((2, 3)))
        return patch_logits, self.path_head((path - self.path_mean) / self.path_std)

    def forward(self, patches: Tensor, path: Tensor) -> Tensor:
        patch_logits, path_logits = self.compute_branch_logits(patches, path)
        return (_PATCH_LOGIT_WEIGHT * patch_logits + path_logits).softmax(1)

    @torch.no_grad()
    def predict(self, patches: NDArray[np.float16], features: NDArray[np.float32]) -> NDArray:
        """Return the class probabilities of stored patches and their `ROW_FEATURES`."""
        start = (patches.shape[-1] - PATCH_SIZE) // 2
        centres = patches[:, None, start : start + PATCH_SIZE, start : start + PATCH_SIZE]
        inputs = torch.tensor(centres).float(), torch.tensor(compute_path_features(features))
        batches = zip(*(tensor.split(_BATCH_SIZE) for tensor in inputs), strict=True)
        return torch.cat([self(*batch) for batch in batches]).numpy()

    @torch.no_grad()
    def export(self) -> bytes:
        fold_batch_norms(self)
        inputs = torch.rand(2, 1, PATCH_SIZE, PATCH_SIZE), torch.rand(2, len(self.path_mean))
        return export_network(self.to(memory_format=torch.contiguous_format), _SIGNATURE, inputs)


def fit_class_network(
    rows: TrainingRows, patches: NDArray[np.float16], class_count: int, step_count: int, job: Job
) -> ClassNetwork:
    """Draw each class equally often. Each branch has its own loss, so both have to learn."""
    torch.manual_seed(job.seed)
    torch.set_num_threads(job.threads)
    path, labels = torch.tensor(compute_path_features(rows.features)), rows.labels.astype(np.int64)
    weights = torch.tensor(rows.weights / np.bincount(labels, rows.weights)[labels])
    network = ClassNetwork(class_count, path).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, step_count)
    for batch in torch.multinomial(weights, step_count * _BATCH_SIZE, True).split(_BATCH_SIZE):
        images = _augment_patches(torch.tensor(patches[batch.numpy(), None]).float())
        noise = _PATH_NOISE * network.path_std * torch.randn_like(path[batch])
        logits = torch.cat(network.compute_branch_logits(images, path[batch] + noise))
        expected = torch.tensor(labels[batch.numpy()]).repeat(2)
        optimizer.zero_grad()
        functional.cross_entropy(logits, expected, label_smoothing=_LABEL_SMOOTHING).backward()
        optimizer.step()
        schedule.step()
    return network.eval()


def _normalize_patches(patches: Tensor) -> Tensor:
    """Scale each patch so that its darkest side is 0 and the peak near its centre is 1."""
    sides = patches[..., 0, :], patches[..., -1, :], patches[..., 0], patches[..., -1]
    patches = patches - torch.stack(sides).mean(-1).amin(0)[..., None, None]
    middle = patches.shape[-1] // 2
    centre = slice(middle - _PEAK_RADIUS, middle + _PEAK_RADIUS + 1)
    return patches / patches[..., centre, centre].amax((2, 3), keepdim=True).clamp(min=1e-5)


def _augment_patches(patches: Tensor) -> Tensor:
    """Crop `PATCH_SIZE` pixels, with random geometry, saturation, noise and background."""
    patches = _normalize_patches(_resample_patches(patches))
    patches = (patches * sample_log_uniform(patches, 0.5, 1.6).clamp(min=1)).clamp(max=1)
    clouds = functional.interpolate(torch.randn(len(patches), 1, 5, 4), PATCH_SIZE, mode="bilinear")
    noise = torch.randn_like(patches) * sample_log_uniform(patches, 0.003, 0.06)
    return patches + noise + clouds * sample_log_uniform(patches, 0.005, 0.2)


def _resample_patches(patches: Tensor) -> Tensor:
    """Scale, roll, flip, shift and blur. Some are not interpolated, since inference does not."""
    is_interpolated = sample_bernoulli(patches, 0.65)
    step = torch.where(is_interpolated, sample_log_uniform(patches, 0.8, 2.0), 1)
    blur = ((step - 1) / 2 + sample_uniform(patches, -0.3, 0.4) * is_interpolated).clamp(0, 1)
    blurred = functional.avg_pool2d(functional.pad(patches, [1] * 4, "replicate"), 3, 1)
    angle = sample_uniform(patches, -0.25, 0.25) * is_interpolated
    line = torch.arange(PATCH_SIZE) - PATCH_SIZE // 2
    flip = torch.where(sample_bernoulli(patches, 0.5), -1, 1)
    points = torch.view_as_real(torch.polar(step, angle) * (flip * line + 1j * line[:, None]))
    shifts = 0.5 * torch.randn(len(patches), 1, 1, 2)
    grid = points[:, 0] + torch.where(is_interpolated, shifts, shifts.round())
    grid /= patches.shape[-1] // 2
    return functional.grid_sample(patches.lerp(blurred, blur), grid, "bilinear", "border", True)
