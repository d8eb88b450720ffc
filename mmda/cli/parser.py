"""The commands' arguments. Each is passed on to the function of the same name, under its own name."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError
from typing import Any

from mmda import __version__

_LABELS = 'COCO or BDD100K JSON, a YOLO data.yaml, or a VOC, YOLO, KITTI, Cityscapes or Vistas folder'
_METHODS = (
    'uadan_teacher, aldi, adaptive_teacher, mic, uadan, da_faster, swda, crda, cfa, gpa, mcd, '
    'source_only, strong_source, oracle, strong_oracle, or a Python file'
)
_MODEL = "a run's folder, its model.safetensors, or a checkpoint"
_WEIGHTS = "the backbone's weights: a file, or hf://OWNER/REPO"
_METRICS = 'coco (default), voc07 (11 points) or voc (all points)'


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition('=')
    if not (key and equals):
        raise ArgumentTypeError(f'{text!r} must have the form NAME=VALUE')
    return key, value


class _Pairs(Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | dict(values))


def _pairs(command: ArgumentParser, flag: str, metavar: str, text: str) -> None:
    command.add_argument(flag, nargs='+', type=_pair, action=_Pairs, metavar=metavar, help=text)


def _reading_options(command: ArgumentParser) -> None:
    command.add_argument('--split', help="a VOC-style id list, or a split's name")
    command.add_argument(
        '--image-root', metavar='DIR', help='where image names start, if not near the label file'
    )
    _pairs(command, '--class-map', 'OLD=NEW', 'rename or merge classes; OLD= drops one')


def _domain_options(command: ArgumentParser) -> None:
    command.add_argument(
        '--val', nargs='+', action='extend', metavar='V', help='labelled target data, to score on'
    )
    _reading_options(command)
    command.add_argument('--val-split', metavar='SPLIT', help='--split for the validation data')
    command.add_argument('--target-image-root', metavar='DIR', help='--image-root for the target alone')
    command.add_argument('--val-image-root', metavar='DIR', help='--image-root for the validation data alone')


def _run_options(command: ArgumentParser, data_required: bool) -> None:
    several: dict[str, Any] = {'required': data_required, 'nargs': '+', 'action': 'extend'}
    command.add_argument('--source', metavar='S', help=_LABELS, **several)
    command.add_argument('--target', metavar='T', help='folders of images, or data sets', **several)
    command.add_argument('--out', required=True, metavar='DIR', help='the folder to write to')
    command.add_argument('--task', help='detection (default), classification or segmentation')
    command.add_argument(
        '--preset', help='cpu, c4 or fpn; for other tasks cpu or gpu (default: by the device)'
    )
    command.add_argument('--iters', type=int, metavar='N', help="default: the preset's")
    command.add_argument('--metric', help=_METRICS)
    _domain_options(command)
    command.add_argument('--pretrained', metavar='FILE', help=_WEIGHTS)
    _pairs(command, '--cfg-options', 'KEY=VALUE', "override the preset's settings")


def _training_options(command: ArgumentParser) -> None:
    command.add_argument(
        '--auto-scale-lr', action='store_true', help='scale the learning rate with the batch'
    )
    command.add_argument('--log-to', nargs='+', metavar='NAME', help='also log to tensorboard or wandb')


def _config_options(command: ArgumentParser) -> None:
    command.add_argument(
        '--work-dir', metavar='DIR', help='default: under work_dirs/, named after the config'
    )
    command.add_argument(
        '--data-root', metavar='DIR', help='where the data sets are unpacked (default: data/)'
    )
    _pairs(command, '--cfg-options', 'KEY=VALUE', 'override settings, as in train_cfg.max_iters=1000')
    command.add_argument('--amp', action='store_true', help='use bf16, whatever the hardware')
    command.add_argument(
        '--launcher', choices=('none', 'pytorch', 'slurm', 'mpi'), help='pytorch under torchrun'
    )
    command.add_argument('--local_rank', '--local-rank', help=SUPPRESS)


def build_parser() -> ArgumentParser:
    """Options that are not given are left out, so that the functions' own defaults apply."""
    parser = ArgumentParser(
        prog='mmda', description='Adapt an object detector to a domain that has no labels.'
    )
    parser.add_argument('--version', action='version', version=f'mmda {__version__}')
    commands = parser.add_subparsers(dest='command', required=True, metavar='COMMAND')

    def add(name: str, text: str) -> ArgumentParser:
        return commands.add_parser(name, help=text, description=text, argument_default=SUPPRESS)

    adapt = add('adapt', 'train on labelled source images and unlabelled target images')
    _run_options(adapt, data_required=True)
    adapt.add_argument('--method', help=f'{_METHODS} (default: uadan_teacher; for other tasks, mcd)')
    adapt.add_argument(
        '--target-labelled',
        nargs='+',
        action='extend',
        metavar='L',
        help='a few labelled target images, to train on',
    )
    adapt.add_argument(
        '--init',
        nargs='+',
        metavar='FILE',
        help='start from an mmda model, or an MMDetection config and checkpoint',
    )
    adapt.add_argument('--seed', type=int, metavar='K', help='default: 0')
    adapt.add_argument('--resume', action='store_true', help='continue the run in DIR, if there is one')
    adapt.add_argument('--gpus', type=int, metavar='N', help='train in this many processes (default: 1)')
    _training_options(adapt)

    compare = add('compare', 'train several methods over several seeds, at equal budget')
    compare.add_argument('--benchmark', metavar='NAME', help='such as city_to_foggy, in place of S, T and V')
    compare.add_argument('--data-root', metavar='DIR', help="the benchmark's data (default: data/)")
    compare.add_argument('--methods', nargs='+', metavar='M', help=f'{_METHODS} (default: all)')
    compare.add_argument('--seeds', nargs='+', type=int, metavar='K', help='default: 0 1 2')
    compare.add_argument('--jobs', type=int, metavar='N', help='runs at a time (default: one per GPU)')
    _run_options(compare, data_required=False)

    analyze = add('analyze', 'draw figures about finished runs')
    analyze.add_argument('runs', nargs='+', metavar='RUN', help='the folder of a run, or of a comparison')
    analyze.add_argument('--out', required=True, metavar='DIR')

    predict = add('predict', 'detect, classify or segment with a trained model')
    predict.add_argument('model', metavar='MODEL', help=_MODEL)
    predict.add_argument(
        'images', nargs='+', metavar='IMAGES', help='image or video files, folders, patterns or data sets'
    )
    predict.add_argument('--format', help='coco (default), or also yolo or voc labels')
    predict.add_argument('--no-draw', dest='draw', action='store_false', help='write no images or videos')
    predict.add_argument(
        '--out', required=True, metavar='DIR', help='for predictions.json and the drawn images'
    )
    predict.add_argument(
        '--image-root', metavar='DIR', help='where image names start, if not near the label file'
    )
    predict.add_argument(
        '--draw-above', type=float, metavar='SCORE', help='the least score to draw or label (default: 0.5)'
    )
    predict.add_argument(
        '--batch-size', type=int, metavar='N', help='images to detect on at once (default: 1)'
    )

    select = add('select', 'rank runs or checkpoints without target labels')
    select.add_argument('runs', nargs='+', metavar='RUN', help=f'{_MODEL}, or the folder of a comparison')
    select.add_argument('--target', nargs='+', metavar='T', help="default: the first run's")
    select.add_argument('--val', nargs='+', metavar='V', help='labelled target data, to report the regret')

    report = add('report', "write a finished run's report.html, as adapt does")
    report.add_argument('run', metavar='RUN', help="the run's folder")

    export = add('export', 'write a detector for plain MMDetection or for ONNX Runtime')
    export.add_argument('model', metavar='MODEL', help=_MODEL)
    export.add_argument('--out', required=True, metavar='DIR', help='the folder to write to')
    export.add_argument('--format', help='mmdet (default) or onnx')
    export.add_argument('--check-on', nargs='+', metavar='IMAGES', help='also check the ONNX graph on these')

    check = add('check', 'show the data as training will see it')
    check.add_argument('source', metavar='SOURCE', help=_LABELS)
    check.add_argument('target', nargs='*', metavar='TARGET', help='folders of images, or data sets')
    check.add_argument('--out', metavar='DIR', help='for the contact sheet (default: work_dirs/check)')
    _domain_options(check)

    convert = add('convert', 'write labels as clean COCO JSON')
    convert.add_argument('data', metavar='DATA', help=_LABELS)
    convert.add_argument('--out', required=True, metavar='FILE.json')
    _reading_options(convert)

    score = add('score', 'score saved predictions')
    score.add_argument(
        'predictions', metavar='PREDICTIONS', help='a predictions.json, or a list of COCO results'
    )
    score.add_argument('labels', metavar='LABELS', help=_LABELS)
    score.add_argument('--metric', '--protocol', help=_METRICS)
    score.add_argument('--out', metavar='FILE.json', help='also write the scores here')
    _reading_options(score)

    train = add('train', 'train from a config, as tools/train.py does')
    train.add_argument(
        'config', metavar='CONFIG', help='a file, or a shipped config such as uadan/sim10k_to_city'
    )
    train.add_argument(
        '--resume', nargs='?', const=True, metavar='CHECKPOINT', help='default: the newest, if any'
    )
    _config_options(train)
    _training_options(train)

    test = add('test', 'score a checkpoint from a config, as tools/test.py does')
    test.add_argument('config', metavar='CONFIG')
    test.add_argument('checkpoint', metavar='CHECKPOINT', help='an iter_N.pth or a model.safetensors')
    _config_options(test)

    demo = add('demo', 'compare source-only and the default method on synthetic fog; needs no data')
    demo.add_argument('--out', metavar='DIR', help='default: a new folder under work_dirs/')
    demo.add_argument('--iters', type=int, metavar='N', help='per model')
    demo.add_argument('--seed', type=int, metavar='K', help='default: 0')
    demo.add_argument('--pretrained', metavar='FILE', help=_WEIGHTS)

    add('doctor', 'check the install, and say how to repair it')
    return parser
