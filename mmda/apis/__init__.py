"""Every command as a plain function. Each is imported on first use, so that only some of them load torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmda.apis.analysing import analyze
    from mmda.apis.checking import check
    from mmda.apis.comparing import compare
    from mmda.apis.demonstration import demo
    from mmda.apis.diagnosis import doctor
    from mmda.apis.exporting import export
    from mmda.apis.labels import convert, score
    from mmda.apis.loading import load
    from mmda.apis.prediction import predict
    from mmda.apis.reporting import report
    from mmda.apis.selecting import select
    from mmda.apis.training import adapt, test, train

__all__ = [
    'adapt',
    'analyze',
    'check',
    'compare',
    'convert',
    'demo',
    'doctor',
    'export',
    'load',
    'predict',
    'report',
    'score',
    'select',
    'test',
    'train',
]

_MODULES = {
    **dict.fromkeys(('adapt', 'test', 'train'), 'training'),
    **dict.fromkeys(('convert', 'score'), 'labels'),
    'analyze': 'analysing',
    'check': 'checking',
    'compare': 'comparing',
    'demo': 'demonstration',
    'doctor': 'diagnosis',
    'export': 'exporting',
    'load': 'loading',
    'predict': 'prediction',
    'report': 'reporting',
    'select': 'selecting',
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(f'{__name__}.{_MODULES[name]}'), name)
