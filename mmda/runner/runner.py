"""MMEngine's runner, given mmda's data, loop and checkpoints. The stock one is extended, not replaced."""

import atexit
import copy
import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.dist import (
    barrier,
    get_dist_info,
    init_dist,
    is_distributed,
    is_main_process,
    master_only,
    sync_random_seed,
)
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from mmda.config import RunConfig
from mmda.engine.checkpoints import restore
from mmda.engine.hooks import ProgressHook
from mmda.engine.optimiser import build_fused, check_optimiser
from mmda.errors import InputError
from mmda.files import write_json, write_text
from mmda.hardware import default_device, device_name, keep_freed_memory, peak_memory, precision_name
from mmda.models.model_file import deployed_prefix, deployed_state, describe, load_for_prediction, save_model
from mmda.models.renumbering import renumbered, shared_classes
from mmda.progress import plain, say
from mmda.readers.domains import Data, Domains
from mmda.runner.before import BeforeHook
from mmda.runner.parts import (
    AnyDomains,
    load_usable,
    scoring_parts,
    trained_on,
    training_data,
    training_parts,
    validation_loss_hook,
    watch_hook,
)
from mmda.runner.plugins import import_plugins
from mmda.runner.resuming import check_unchanged, claim, earlier_run, fixed_settings, saved_weights
from mmda.runner.settings import check_settings
from mmda.runner.watching import WatchHook
from mmda.weights import load_strictly, read_weights

# Sections that MMEngine's runner reads itself.
_AS_STOCK = (
    'default_hooks',
    'custom_hooks',
    'launcher',
    'env_cfg',
    'log_processor',
    'log_level',
    'visualizer',
    'default_scope',
    'randomness',
)
_LIBRARIES = 'mmda', 'torch', 'torchvision', 'mmengine', 'mmcv', 'mmdet'
_FOR_TRAINING = ('train_cfg', 'optim_wrapper', 'param_scheduler', 'auto_scale_lr')


def _start_process_group(cfg: Config) -> None:
    if cfg.get('launcher', 'none') == 'none' or is_distributed():
        return
    if torch.cuda.is_available():
        init_dist(cfg.launcher, backend='nccl')
    else:  # MMEngine's own set-up selects a GPU even for gloo
        torch.distributed.init_process_group('gloo')
    os.environ.setdefault('MKL_NUM_THREADS', '1')  # as MMEngine would, but without its warning
    # Left to the interpreter's own end, the group's threads can abort the process.
    atexit.register(lambda: torch.distributed.destroy_process_group() if is_distributed() else None)


@contextmanager
def _from_config(section: str) -> Iterator[None]:
    """Stock constructors refuse their arguments with all kinds of errors."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, KeyError, ValueError, AssertionError) as error:
        raise InputError(f"The config's {section} cannot be built: {' '.join(str(error).split())}") from error


@RUNNERS.register_module()
class AdaptRunner(Runner):
    """Builds its loaders and evaluator from the config's ``data``, and checks all input before it starts."""

    data: Data
    domains: AnyDomains
    description: dict[str, Any]  # of the model, for its file
    provenance: dict[str, Any]  # how the weights were trained; it stands beside their score
    checkpoint_meta: dict[str, Any]
    metrics: dict[str, Any] | None = None  # once scored
    _has_loaded: bool
    _claim: ExitStack  # holds the folder from the checks to the end of training
    _checkpoint: dict[str, Any] | None = None
    _watch: WatchHook | None = None

    @classmethod
    def from_cfg(cls, cfg: Config) -> 'AdaptRunner':  # type: ignore[override]
        """A runner for training."""
        cfg = RunConfig(copy.deepcopy(cfg.to_dict()))
        check_settings(cfg)
        import_plugins(cfg.get('plugins', ()))
        check_optimiser(cfg.optim_wrapper)
        _start_process_group(cfg)
        seen, checkpoint = saved_weights(cfg.work_dir), earlier_run(cfg)
        if cfg.randomness.seed is None:
            cfg.randomness.seed = int(
                checkpoint['meta']['settings']['randomness.seed'] if checkpoint else sync_random_seed()
            )
        data = Data(**cfg.data)
        settings = fixed_settings(cfg, get_dist_info()[1])
        if checkpoint:
            check_unchanged(checkpoint['meta']['settings'], settings, cfg.work_dir)
        domains = training_data(cfg, data)
        with ExitStack() as held:
            if is_main_process():
                held.callback(claim(cfg.work_dir, seen).release)
            runner = cls._build(cfg, data, domains, training=True)
            runner._claim = held.pop_all()
        runner.provenance = {
            'methods': [method.type for method in cfg.model.methods.values() if method],
            'iterations': cfg.train_cfg.max_iters,
            'seed': cfg.randomness.seed,
            'trained_on': trained_on(cfg, domains),
        }
        runner.description['provenance'] = runner.provenance
        runner.checkpoint_meta = {
            **runner.description,
            'settings': settings,
            'deployed': deployed_prefix(runner.model),
        }
        runner._checkpoint = checkpoint
        if isinstance(domains, Domains) and 'val' in domains.sets and cfg.model.methods.get('det'):
            runner.register_hook(validation_loss_hook(cfg, data, domains))
        if isinstance(domains, Domains):
            runner.register_hook(BeforeHook())
        if hook := watch_hook(cfg, domains):
            runner._watch = hook
            runner.register_hook(hook)
        return runner

    @classmethod
    def for_testing(cls, cfg: Config, weights: str) -> 'AdaptRunner':
        """A runner that scores a checkpoint or model file on the config's validation data."""
        cfg = RunConfig(copy.deepcopy(cfg.to_dict()))
        check_settings(cfg)
        import_plugins(cfg.get('plugins', ()))
        _start_process_group(cfg)
        content = read_weights(weights)
        data, trained = Data(**cfg.data), content['meta'].get('classes')
        if not data.specs('val'):
            raise InputError(
                'data.val is not set, so there is nothing to score. Set it with --cfg-options data.val=PATH.'
            )
        if trained and data.classes and list(data.classes) != trained:
            raise InputError(
                f"{weights} has the classes {', '.join(trained)}, not the config's {', '.join(data.classes)}."
            )
        domains = load_usable(data, labelled={'val'}, classes=trained)
        runner = cls._build(cfg, data, domains, training=False)
        load_for_prediction(runner.model, content, weights)
        runner.provenance, runner._has_loaded = content['meta'].get('provenance', {}), True
        return runner

    @classmethod
    def _build(cls, cfg: Config, data: Data, domains: AnyDomains, training: bool) -> 'AdaptRunner':
        model = copy.deepcopy(cfg.model)
        head = model.roi_head.bbox_head if isinstance(domains, Domains) else model.head
        if head.get('num_classes') not in (None, len(domains.classes)):
            raise InputError(
                f'num_classes is {head.num_classes}, but the data has {len(domains.classes)}. Set it to None.'
            )
        head.num_classes = len(domains.classes)
        parts = scoring_parts(cfg, data, domains) | (training_parts(cfg, data, domains) if training else {})
        parts |= {key: copy.deepcopy(cfg[key]) for key in _AS_STOCK + _FOR_TRAINING * training if key in cfg}
        if not torch.cuda.is_available():
            keep_freed_memory()
        # Loggers and visualisers are shared by name, so two runs in one process need different names.
        runner = cls(model, cfg.work_dir, experiment_name=f'mmda-{uuid.uuid4().hex[:6]}', cfg=cfg, **parts)
        runner.data, runner.domains = data, domains
        runner.description = describe(runner.model, domains.classes, data.scale, data.crop)
        for line in domains.summary():
            runner._tell(line)
        return runner

    def train(self) -> Any:
        """Train, save ``model.safetensors`` and score it, if there is validation data."""
        with self._claim:
            with self._progress():
                super().train()
            if self._watch and (outcome := self._watch.deliver(self)):
                self.provenance |= outcome
                self._tell(f'Warning: {outcome["collapse"]}')
            self._save_model()
            if 'val' in self.domains.sets:
                self.test()
            barrier()  # a launcher may kill every process once one has ended
        return self.model

    @master_only
    def _save_model(self) -> None:
        save_model(Path(self.work_dir, 'model.safetensors'), self.model.deploy(), self.description)
        loop: Any = self.train_loop
        cost = {'device': device_name(default_device()), 'seconds': loop.seconds, 'peak_mb': peak_memory()}
        versions = {name: str(import_module(name).__version__) for name in _LIBRARIES}
        write_json(
            Path(self.work_dir, 'cost.json'),
            cost | {'versions': versions, 'data': list(map(plain, self.domains.summary()))},
        )

    def test(self) -> dict[str, Any]:
        """Score the validation data, and write ``metrics.json`` and ``predictions.json``."""
        with self._progress():
            self.metrics = super().test() | {'caveats': list(self.domains.caveats), **self.provenance}
        if is_main_process():
            self.test_evaluator.metrics[0].write_predictions(self.work_dir)
            write_json(Path(self.work_dir, 'metrics.json'), self.metrics)
        return self.metrics

    def _tell(self, text: str) -> None:
        say(text)
        self.logger.info(text)

    @contextmanager
    def _progress(self) -> Iterator[None]:
        self.register_hook(hook := ProgressHook())
        try:
            yield
        finally:
            hook.close()
            self.hooks.remove(hook)

    # Stock steps, done differently.

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        """The log goes to its file alone."""
        logger = super().build_logger(*args, **kwargs)
        logger.handlers[0].setLevel(logging.ERROR)
        return logger

    def build_model(self, model: Any) -> Any:
        with _from_config('model'):
            return super().build_model(model)

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        """No wrapper: the loop averages gradients itself."""
        return (model if self.distributed else revert_sync_batchnorm(model)).to(default_device())

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        with _from_config('optim_wrapper'):
            return build_fused(self.model, optim_wrapper)

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with _from_config('param_scheduler'):
            return super().build_param_scheduler(scheduler)

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: Any = None) -> None:
        """In proportion to the images per domain and optimiser step, accumulated ones included."""
        if auto_scale_lr and auto_scale_lr.get('enable'):
            parts = self.cfg.optim_wrapper.get('accumulative_counts', 1)
            ratio = (
                self.cfg.train_dataloader.batch_size
                * parts
                * self.world_size
                / auto_scale_lr['base_batch_size']
            )
            for group in optim_wrapper.param_groups:
                group['lr'] *= ratio
            self._tell(f'The learning rate is scaled by {ratio:g}.')

    def dump_config(self) -> None:
        """Left to :meth:`load_or_resume`, so that only a run that starts writes one."""

    def _init_model_weights(self) -> None:
        if self._checkpoint is None:
            if self.cfg.get('load_from'):
                self.model.pretrained.clear()
            super()._init_model_weights()

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        if self._checkpoint is not None:
            if self._checkpoint['meta']['classes'] != list(self.domains.classes):
                raise InputError("Cannot resume: the source's classes have changed. Choose another folder.")
            restore(self, self._checkpoint)
            say(f'Resuming at iteration {self.iter}.')
        elif file := self.cfg.get('load_from'):
            self._start_from(file)
        self._checkpoint, self._has_loaded = None, True
        self._write_config()
        device = default_device()
        dtype = precision_name(self.model.precision, device)
        self._tell(
            f'Training for {self.cfg.train_cfg.max_iters} iterations on {device_name(device)}, in {dtype}.'
        )

    def _start_from(self, file: str) -> None:
        state = deployed_state(read_weights(file))
        if old := self.cfg.get('load_classes'):
            shared = shared_classes(old, self.domains.classes)
            state = renumbered(state, self.model, shared, len(old))
            for at, name in enumerate(self.domains.classes):
                if at not in shared:
                    self._tell(f'Note: {file} has no class {name}, which starts afresh.')
        load_strictly(self.model, state, file, optional=('methods.',))

    @master_only
    def _write_config(self) -> None:
        kept = {
            key: value for key, value in self.cfg.to_dict().items() if key not in ('work_dir', 'launcher')
        }
        write_text(Path(self.work_dir, 'config.py'), RunConfig(kept | {'resume': False}).pretty_text)
