"""The data, loaders and evaluators that a config's ``data`` section stands for."""

from typing import Any

from mmengine import Config
from mmengine.dataset import DefaultSampler
from mmengine.dist import get_dist_info

from mmda.datasets.branch import Branch
from mmda.datasets.cache import ImageCache
from mmda.datasets.examples import ExampleBranch, Inputs, Queries
from mmda.datasets.loaders import DualBranch, Loader, Samples
from mmda.engine.hooks import ValidationLossHook
from mmda.engine.loop import Iterations
from mmda.errors import InputError, did_you_mean
from mmda.evaluation.labels import LabelMetric
from mmda.evaluation.metric import DetectionMetric
from mmda.models.method import Method, registered_methods
from mmda.readers.domains import Data, Domains, load_domains
from mmda.readers.labelling import ExampleDomains, load_examples
from mmda.runner.watching import Watch, WatchHook

_LOSS_IMAGES = 16  # of the validation data, the same ones each time

AnyDomains = Domains | ExampleDomains


def _methods(cfg: Config) -> list[type[Method]]:
    known = registered_methods()
    names = [method.get('type') for method in cfg.model.get('methods', {}).values() if method is not None]
    if not names:
        raise InputError('model.methods is empty, so there is nothing to train.')
    for name in set(names) - known.keys():
        raise InputError(f'There is no method of type {name!r}. {did_you_mean(str(name), known)}')
    return [known[name] for name in names]


def _domains_read(cfg: Config) -> set[str]:
    return {domain for method in _methods(cfg) for domain in method.domains}


def _divisor(cfg: Config) -> int:
    return cfg.model.data_preprocessor.get('pad_size_divisor', 1)


def load_usable(data: Data, *arguments: Any, **options: Any) -> AnyDomains:
    """``load_domains`` or ``load_examples``, as the task needs. Raises unless all of it can be used."""
    domains = (load_domains if data.task == 'detection' else load_examples)(data, *arguments, **options)
    domains.require_usable()
    return domains


def _adapts(cfg: Config) -> bool:
    """Whether the methods learn from the target without its labels."""
    return 'target' in _domains_read(cfg) and not any(method.reads_target_labels for method in _methods(cfg))


def _watch(cfg: Config) -> Watch:
    return Watch(**cfg.get('watch', {}))


def training_data(cfg: Config, data: Data) -> AnyDomains:
    """The domains that the methods read, or that are watched. Only an oracle gets the target's labels."""
    read = _domains_read(cfg)
    if data.specs('target_labelled') and 'target_labelled' not in read:
        raise InputError(
            'data.target_labelled is set, but no method reads it. '
            'Set model.methods.labelled.type=TargetLabels.'
        )
    watched = data.task == 'detection' and _watch(cfg).looks and data.specs('target')
    unlabelled = {'target'} if _adapts(cfg) or (watched and 'target' not in read) else set()
    return load_usable(data, labelled={'val', *read} - unlabelled, unlabelled=unlabelled)


def trained_on(cfg: Config, domains: AnyDomains) -> dict[str, str]:
    """The title of each data set that the weights have learnt from."""
    return {domain: domains.sets[domain].title for domain in sorted(_domains_read(cfg))}


def watch_hook(cfg: Config, domains: AnyDomains) -> WatchHook | None:
    """The hook that watches a detector. A control is never rolled back, since that would use the target."""
    watch = _watch(cfg)
    if not (isinstance(domains, Domains) and 'target' in domains.sets and watch.looks):
        return None
    return WatchHook(domains.sets['target'], Watch(watch.looks, watch.roll_back and _adapts(cfg)))


def training_parts(cfg: Config, data: Data, domains: AnyDomains) -> dict[str, Any]:
    """The runner's training loader."""
    loading, length, seed = cfg.train_dataloader, cfg.train_cfg.max_iters, cfg.randomness.seed
    cache = ImageCache(loading.get('cache_gb', 0))

    def branch(domain: str) -> Branch | ExampleBranch:
        drawing = loading.batch_size, loading.flip
        if isinstance(domains, Domains):
            return Branch(domains.sets[domain], domain, seed, data.scale, _divisor(cfg), *drawing, cache)
        return ExampleBranch(domains.sets[domain], domain, seed, data.scale, data.crop, *drawing)

    branches = {domain: branch(domain) for domain in sorted(_domains_read(cfg))}
    parts = cfg.optim_wrapper.get('accumulative_counts', 1)
    batches = DualBranch(branches, domains.classes, length, seed, parts, *get_dist_info())
    return {'train_dataloader': Loader(batches, Iterations(length), loading.num_workers)}


def scoring_parts(cfg: Config, data: Data, domains: AnyDomains) -> dict[str, Any]:
    """The runner's validation and test loaders and evaluators, if there is validation data."""
    if 'val' not in domains.sets:
        return {}
    items: Samples | Queries
    if isinstance(domains, Domains):
        items = Samples(domains.sets['val'].paths, domains.classes, data.scale, _divisor(cfg))
    else:
        inputs = Inputs(domains.sets['val'], data.scale, data.crop)
        items = Queries(inputs, domains.classes, data.task == 'segmentation')
    loader = Loader(items, DefaultSampler(items, shuffle=False, seed=0), cfg.train_dataloader.num_workers)
    metric: Any = DetectionMetric if isinstance(domains, Domains) else LabelMetric
    parts: dict[str, Any] = {}
    for mode in ('val', 'test'):
        evaluator = [metric(domains.sets['val'], data.metric, data.protocol)]
        parts |= {f'{mode}_dataloader': loader, f'{mode}_cfg': {}, f'{mode}_evaluator': evaluator}
    return parts


def validation_loss_hook(cfg: Config, data: Data, domains: Domains) -> ValidationLossHook:
    """A hook that logs the detection loss on a few validation images."""
    images = domains.sets['val']
    branch = Branch(images, 'val', 0, data.scale, _divisor(cfg), batch_size=1, flip=0)
    return ValidationLossHook(lambda: (branch.batch(n)[0] for n in range(min(len(images), _LOSS_IMAGES))))
