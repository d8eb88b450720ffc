"""Keeps the model that a run's report shows as "before"."""

from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook

from mmda.models.model_file import save_model


class BeforeHook(Hook):
    """Saves ``before.safetensors`` for the report: the model that a run starts from, or has after burn-in."""

    def before_train(self, runner: Any) -> None:
        last_start = max(method.start for method in runner.model.methods.values())
        self.iteration = 0 if runner.cfg.get('load_from') else last_start if last_start > 1 else None
        if runner.iter == self.iteration == 0:
            self._save(runner, runner.model)

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if runner.iter + 1 == self.iteration:
            self._save(runner, runner.model.deploy())

    @master_only
    def _save(self, runner: Any, net: Any) -> None:
        save_model(
            Path(runner.work_dir, 'before.safetensors'), net, runner.description | {'iter': self.iteration}
        )
