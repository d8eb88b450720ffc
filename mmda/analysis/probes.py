"""Looks inside a saved model: its RoI vectors on true boxes, UaDAN's entropy and gate, and its boundaries."""

from typing import Any

import numpy as np
import torch

from mmda.datasets.loaders import to_sample
from mmda.images import open_image
from mmda.methods.uadan import proposal_entropy
from mmda.models.model_file import SavedModel
from mmda.models.passes import Given, Pass
from mmda.progress import track
from mmda.records import ImageSet, Kind
from mmda.structures import Boxes, Query, View

_PER_CLASS = 200
_PROPOSALS = 20


def _pass(model: SavedModel, path: str) -> Pass:
    net = model.net
    view = to_sample(open_image(path).pixels, model.scale, net.data_preprocessor.pad_size_divisor).view
    return Pass(
        net,
        View(view.images.to(net.device), view.sizes.to(net.device), None),
    )


def choose_objects(truth: ImageSet) -> ImageSet:
    """Up to 200 plain boxes per class, the same on every call, in the order of their images."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(truth.kinds == Kind.PLAIN))
    chosen = np.concatenate(
        [order[truth.labels[order] == label][:_PER_CLASS] for label in range(len(truth.classes))]
    )
    return truth.keep_boxes(chosen[np.argsort(truth.owners[chosen], kind='stable')])


@torch.no_grad()
def object_vectors(model: SavedModel, objects: ImageSet) -> np.ndarray:
    """[N, D]: the classifier's input on each box of :func:`choose_objects`, scaled to unit length."""
    vectors, owners = [], np.unique(objects.owners)
    for owner in track(owners, 'Reading features', len(owners)):
        run = _pass(model, objects.paths[owner])
        shares = objects.xyxy[objects.owners == owner] / np.tile(objects.sizes[owner, ::-1], 2)
        xyxy = run.view.sizes.new_tensor(shares[None]) * run.view.sizes.flip(-1).repeat(1, 2)
        ones = torch.ones_like(xyxy[..., 0])
        vectors.append(run.rois(Given(Boxes(xyxy, ones.long(), ones, ones.bool()))).vectors[0])
    return torch.nn.functional.normalize(torch.cat(vectors)).cpu().numpy()


def variances(vectors: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The two parts of the vectors' total variance: around their class's mean, and of those means."""
    present, member_of = np.unique(labels, return_inverse=True)
    centres = np.stack([vectors[labels == label].mean(0) for label in present])[member_of]
    return {
        'within_class': float(np.square(vectors - centres).sum(1).mean()),
        'between_class': float(np.square(centres - vectors.mean(0)).sum(1).mean()),
    }


@torch.no_grad()
def entropy_and_gate(model: SavedModel, path: str, xi: float) -> tuple[Any, ...]:
    """The resized image, the entropy map by stride, the best proposals [R, 4], and whose gate is open."""
    run = _pass(model, path)
    entropy, pyramid = proposal_entropy(run.rpn().logits), run.pyramid()
    levels = zip(pyramid.strides, entropy[0].cpu().split(pyramid.counts), pyramid.shapes, strict=True)
    boxes = Boxes(*(field[:, :_PROPOSALS] for field in run.proposals()))
    is_open = run.box_means(entropy, boxes) < xi
    height, width = run.view.sizes[0].int().tolist()
    return (
        run.view.images[0, :height, :width].cpu().numpy(),
        {stride: cells.view(shape).numpy() for stride, cells, shape in levels},
        boxes.xyxy[boxes.valid].cpu().numpy(),
        is_open[boxes.valid].cpu().numpy(),
    )


def answers(model: SavedModel, grid: np.ndarray) -> np.ndarray:
    """[2, H, W]: each classifier's label for the points ``grid`` [H, W, 2]."""
    points = torch.from_numpy(grid).flatten(0, 1)
    (found,) = model.net.val_step(Query(points, (1, 1), np.arange(len(points))))
    return found.labels[1:].reshape(2, *grid.shape[:2])
