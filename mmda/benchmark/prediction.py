"""Times prediction, from resized pixels on the host to boxes on the host."""

from functools import partial
from pathlib import Path
from typing import Any

from mmda.apis.detecting import Predictor
from mmda.benchmark.steps import FULL_SIZE, started_on
from mmda.benchmark.stock import StockPredictor, stock_batch
from mmda.benchmark.timing import Options, against_stock, row
from mmda.structures import Sample, View


def time_prediction(
    config: str, batch_size: int, folder: Path, repeats: int, options: Options = None, compiled: bool = False
) -> list[dict[str, Any]]:
    """One batch of 608x1216 images through the same detector, with all of its proposals."""
    runner, (batch,) = started_on(config, folder, [FULL_SIZE], batch_size, options)
    net, view = runner.model.eval(), batch.views['source']._replace(truth=None)
    samples = [
        Sample(View(images, sizes, None), FULL_SIZE, 0)
        for images, sizes in zip(view.images.split(1), view.sizes.split(1), strict=True)
    ]
    inputs = stock_batch({'images': view})
    ours = partial(Predictor(net), samples)
    return [
        row(
            **against_stock(
                ours, lambda level: partial(StockPredictor(net, level), inputs), repeats, compiled
            )
        )
    ]
