"""The two-domain loader."""

import os

import numpy as np
import pytest
import torch
from PIL import Image

from mmda.datasets import cache
from mmda.datasets.branch import Branch, plan_canvases
from mmda.datasets.loaders import DualBranch, Loader
from mmda.records import ImageSet, Kind


def bright_boxes(sizes):
    """Black images, each with one white box, and a crowd box that training must not see."""
    paths, boxes = [f'{number}.png' for number in range(len(sizes))], []
    for path, (height, width) in zip(paths, sizes, strict=True):
        boxes += [(0, 0, 9, 9), (width // 8, height // 4, width // 2, height * 3 // 4)]
        image = Image.new('RGB', (width, height))
        image.paste('white', boxes[-1])
        image.save(path)
    owners, kinds = np.arange(len(boxes)) // 2, np.tile([Kind.CROWD, Kind.PLAIN], len(sizes))
    return ImageSet(
        'made', paths, np.array(sizes), ('box',), owners, np.array(boxes, float), owners * 0, kinds
    )


def branch(images, domain='source', seed=0, batch_size=2):
    return Branch(images, domain, seed, (160, 96), 32, batch_size, flip=0.5)


def test_boxes_follow_resizing_and_mirroring():
    stream, lefts = branch(bright_boxes([(48, 64), (200, 120), (40, 160)])), set()
    for number in range(12):
        view, _ = stream.batch(number)
        assert view.images.shape[1] % 32 == view.images.shape[2] % 32 == 0
        for image, size, xyxy, valid in zip(
            view.images, view.sizes, view.truth.xyxy, view.truth.valid, strict=True
        ):
            y, x = (image[..., 0] > 127).nonzero().T.numpy()
            (box,) = xyxy[valid].tolist()
            assert box == pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=0.6)
            lefts.add(bool(box[0] < size[1] / 4))
    assert lefts == {True, False}


def test_each_epoch_shows_every_image_and_domains_are_shuffled_apart():
    images = ImageSet('made', list(map(str, range(200))), np.full((200, 2), 50))

    def order(start=0, **options):
        stream = branch(images, batch_size=1, **options)
        return np.concatenate([stream.order.chosen(number) for number in range(start, start + 200)])

    assert sorted(order()) == sorted(order(200)) == list(range(200))
    assert np.array_equal(order(), order())
    for other in (order(domain='target'), order(seed=1), order(200)):
        assert (order() == other).sum() < 10


def test_a_few_canvases_cover_every_image():
    sizes = np.random.default_rng(0).integers(1, 40, (500, 2)) * 32
    canvases = plan_canvases(sizes)
    assert len(canvases) <= 5
    assert (sizes.max(0) <= canvases[-1]).all()


def test_workers_and_ranks_change_no_batch_and_one_target_image_is_enough():
    images = bright_boxes([(48, 64)] * 5 + [(64, 48)])
    portrait = ImageSet('one', images.paths[5:], images.sizes[5:])
    branches = {'source': branch(images), 'target': branch(portrait, 'target')}
    alone = list(Loader(DualBranch(branches, (), 8, 0), range(8), workers=0))
    second = list(Loader(DualBranch(branches, (), 4, 0, rank=1, ranks=2), range(4), workers=2))
    for (expected,), (batch,) in zip(alone[1::2], second, strict=True):
        assert batch.seed == expected.seed
        assert batch.views['target'].truth is None
        assert all(
            torch.equal(view.images, expected.views[domain].images) for domain, view in batch.views.items()
        )


@pytest.fixture
def decoded(monkeypatch):
    monkeypatch.setattr(cache, '_FREE_BYTES', 0)
    paths, open_image = [], cache.open_image
    monkeypatch.setattr(cache, 'open_image', lambda path: paths.append(path) or open_image(path))
    return paths


def test_the_cache_gives_the_same_pixels_and_notices_changed_and_damaged_files(decoded):
    bright_boxes([(48, 64)])
    size = np.array([30, 40])
    expected = cache.ImageCache(0).resized('0.png', size)
    for _ in range(3):
        assert np.array_equal(cache.ImageCache(1).resized('0.png', size), expected)
    assert len(decoded) == 2
    (kept,) = cache.ImageCache(1).folder.iterdir()
    kept.write_bytes(b'cut short')
    assert np.array_equal(cache.ImageCache(1).resized('0.png', size), expected)
    Image.new('RGB', (64, 48), 'red').save('0.png')
    assert (cache.ImageCache(1).resized('0.png', size) == (255, 0, 0)).all()


def test_the_cache_keeps_to_its_limit_and_drops_only_what_earlier_runs_left(decoded):
    paths, size, limit = bright_boxes([(48, 64)] * 8).paths, np.array([10, 10]), 3.5 * 300 / 1e9
    for run in (paths[:4], paths[4:]):
        store = cache.ImageCache(limit)
        decoded.clear()
        for path in run * 2:
            store.resized(path, size)
        assert decoded == [*run, run[3]]
        files = list(store.folder.iterdir())
        assert len(files) == 3
        for file in files:
            os.utime(file, (0, 0))
