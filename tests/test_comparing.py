"""Comparisons, analyses, and the manual's page on adding a method."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import put
from tiny import FLAGS, TINY, adapt, same_weights

import mmda
from mmda.analysis import plots, tables
from mmda.analysis.probes import variances
from mmda.analysis.summary import Row, Summary
from mmda.apis.recipes import method_config
from mmda.config import shipped_configs
from mmda.evaluation.voc import hits_and_false_alarms
from mmda.records import Detections, ImageSet

MANUAL = Path(__file__).parents[1] / 'docs/adding_a_method.md'
CRASHING = """
from mmdet.registry import MODELS
from mmda.models.method import Method

@MODELS.register_module()
class Crashing(Method):
    def loss(self, step):
        raise RuntimeError('on purpose')
"""


@pytest.fixture
def own_registry(monkeypatch):
    from mmdet.registry import MODELS

    monkeypatch.setattr(MODELS, '_module_dict', dict(MODELS.module_dict))


def test_the_manuals_method_runs_from_adapt_and_from_a_config(pair, own_registry):
    method, config = re.findall(r'```python\n(.*?)```', MANUAL.read_text(), re.S)
    assert len(method.splitlines()) < 40
    put('min_entropy.py', method)
    run = adapt(pair, 'adapted', {'model.methods.minentropy.weight': 0.05}, method='min_entropy.py', iters=10)
    adapt(pair, 'control', method='source_only', iters=10)
    assert not same_weights('adapted', 'control')

    put(
        'mine.py',
        config.replace('configs/source_only/city_to_foggy.py', str(Path('control/config.py').absolute())),
    )
    mmda.train('mine.py', 'configured')
    mmda.train(run.config, 'again')
    assert same_weights('adapted', 'configured')
    assert same_weights('adapted', 'again')


def test_compare_survives_a_failure_skips_finished_runs_and_feeds_analyze(pair, cli, own_registry):
    data = '--source', pair / 'source.json', '--target', pair / 'target.json', '--val', pair / 'val.json'
    command = (
        'compare',
        *data,
        '--seeds',
        4,
        '--iters',
        50,
        '--out',
        'out',
        *FLAGS,
        'model.methods.uadan.xi=0.9',
    )
    status, shown, said = cli(*command, '--methods', 'uadan', put('crashing.py', CRASHING))
    assert status == 1
    assert 'on purpose' in said
    assert re.search(r'crashing +0 \(1 failed\) +failed', shown)
    rows = {row['method']: row for row in csv.DictReader(Path('out/results.csv').read_text().splitlines())}
    assert list(rows) == ['source_only', 'uadan', 'crashing', 'oracle']
    metrics = json.loads(Path('out/uadan/seed_4/metrics.json').read_text())
    assert float(rows['uadan']['AP50']) == pytest.approx(metrics['AP50'], rel=1e-4)
    assert (metrics['seed'], metrics['iterations']) == (4, 50)

    written = {file: file.stat().st_mtime_ns for file in Path('out').glob('*/*/model.safetensors')}
    assert cli(*command, '--methods', 'uadan')[0] == 0
    status, _, said = cli(*command, '--methods', 'uadan', '--iters', 60)
    assert status == 1
    assert 'Cannot resume' in said
    assert written == {file: file.stat().st_mtime_ns for file in written}

    analysis = mmda.analyze('out', 'figures')
    assert list(analysis.numbers) == ['source_only', 'oracle', 'uadan']
    assert {file.stem for file in analysis.figures} == {
        'detections',
        'features',
        'losses',
        'gained_and_lost',
        'entropy_uadan',
    }
    assert all(np.array(Image.open(file)).std() > 5 for file in analysis.figures)


def test_without_target_labels_there_is_no_oracle(pair, monkeypatch):
    monkeypatch.setattr('mmda.apis.comparing.train_each', lambda folders, jobs: None)
    data = {'source': pair / 'source.json', 'target': pair / 'target', 'val': pair / 'val.json'}
    ablations = sorted((shipped_configs() / 'uadan/table6').glob('*.py'))
    result = mmda.compare('out', methods=ablations, preset='cpu', cfg_options=TINY, **data)
    assert [row.method for row in result.summary.rows] == [
        'source_only',
        *(file.stem for file in ablations[1:]),
    ]
    assert all(row.failed == 3 for row in result.summary.rows)


def test_a_config_file_changes_the_methods_but_not_the_budget():
    cfg = method_config(shipped_configs() / 'cfa/city_to_vistas.py', 'preset_cpu', 140, None)
    control = method_config('source_only', 'preset_cpu', 140, None)
    assert cfg.model.pop('methods').psa.start == 100
    del control.model['methods']
    assert cfg.to_dict() == control.to_dict()


def summary_of(**scores):
    return Summary([Row(name, values, 0, {}, 1.0, 1.0) for name, values in scores.items()], 'caption')


def test_gains_are_marked_unless_they_exceed_the_spread():
    summary = summary_of(
        source_only=[9, 10, 11],
        noise=[10, 12, 14],
        real=[19, 20, 21],
        worse=[4, 5, 6],
        once=[30],
        oracle=[49, 50, 51],
    )
    assert [line[2:5] for line in tables.cells(summary)[1:]] == [
        ['10.0 ± 1.0', '', ''],
        ['12.0 ± 2.0', '+2.0 ~', '5% ~'],
        ['20.0 ± 1.0', '+10.0', '25%'],
        ['5.0 ± 1.0', '-5.0', '-12%'],
        ['30.0', '+20.0 ~', '50% ~'],
        ['50.0 ± 1.0', '+40.0', ''],
    ]
    no_gap = summary_of(source_only=[9, 10, 11], real=[19, 20, 21], oracle=[10, 11, 12])
    assert no_gap.gap_closed(no_gap.rows[1]) is None


def test_names_stay_text_in_every_format():
    name = r'=SUM(A1)|<b>$\input{x}%_$'
    summary = Summary([Row(name, [1.0], 0, {name: 1.0, 'b': 1.0}, 1.0, 1.0)], 'caption')
    assert not any(
        cell.startswith('=') for line in csv.reader(tables.as_csv(summary).splitlines()) for cell in line
    )
    assert r'\|\<b\>\$\\input{x}%\_\$' in tables.markdown(summary)
    assert r'\$\textbackslash{}input\{x\}\%\_\$' in tables.latex(summary)
    plots.comparison('plot.png', summary)  # not parsed as mathematics, which would fail


def test_the_two_variances_add_up_to_the_total():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=300)
    vectors = random.normal(0, 0.5, (300, 4)) + labels[:, None]
    parts = variances(vectors, labels)
    assert sum(parts.values()) == pytest.approx(vectors.var(0).sum())
    assert parts['within_class'] == pytest.approx(4 * 0.5**2, rel=0.1)


def test_found_objects_and_false_alarms():
    xyxy = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]], float)
    zeros = np.zeros(3, int)
    truth = ImageSet('made', ['a'], np.array([[99, 99]]), ('a',), zeros, xyxy, zeros, np.array([0, 0, 1]))
    boxes = np.array([xyxy[0], xyxy[0], xyxy[2], [60, 60, 70, 70]])  # right, repeated, difficult, wrong
    hits, false_alarms = hits_and_false_alarms(
        truth, Detections(np.zeros(4, int), boxes, np.zeros(4, int), np.ones(4))
    )
    assert (hits.tolist(), false_alarms) == ([True, False, False], 2)
