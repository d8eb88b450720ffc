"""Signs without labels, rolling back, ranking models, and the report."""

import json
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
from samples import coco
from tiny import adapt, same_weights

import mmda
from mmda.apis.selecting import merit
from mmda.errors import InputError
from mmda.evaluation.signs import Signs, judge, measure
from mmda.models.detector import DAFasterRCNN
from mmda.structures import Boxes
from mmda.weights import read_weights, write_weights

QUICK = {'optim_wrapper.optimizer.lr': 0.01}


def boxes(*rows):
    xyxy, labels, scores = (torch.tensor([column]) for column in zip(*rows, strict=True))
    return Boxes(xyxy.float(), labels, scores, scores > 0)


def test_signs_of_a_scene_worked_out_by_hand():
    first = boxes(([0, 0, 10, 10], 0, 0.9), ([20, 0, 30, 10], 0, 0.7), ([40, 0, 50, 10], 1, 0.6))
    second = boxes(([0, 0, 10, 8], 0, 0.8), ([20, 0, 30, 10], 1, 0.5), ([40, 0, 50, 10], 1, 0.2))
    signs = measure([(first, second)], 'ab')
    assert (signs.detections, signs.agreed) == ({'a': 1.5, 'b': 1}, {'a': 1, 'b': 0})
    assert (signs.agreement, signs.confidence) == pytest.approx((2 / 5, 3.5 / 5))
    assert signs.support == pytest.approx({'a': 0.9 * 0.8 * 0.8, 'b': 0.6 * 0.2})


def states(*history):
    looks = []
    for common, rare, agreement in history:
        counts = {'common': common, 'rare': rare}
        looks.append(judge(len(looks), Signs(40, counts, counts, 0.8, agreement, counts, counts), looks))
    return ' '.join(look.state for look in looks), looks[-1].reason


def test_what_counts_as_a_collapse():
    steady = [(10, 1, 0.8)] * 2
    assert states(*steady, (10, 0.5, 0.8), (14, 0.1, 0.9)) == (
        'healthy healthy weaker collapsed',
        'the class rare fell from 1.00 to 0.10 objects per image',
    )
    assert 'fell from 80% to 20%' in states(*steady, (10, 1, 0.2))[1]
    assert states((0, 0, 0), *steady, (0, 0, 0))[0] == 'collapsed healthy healthy collapsed'
    assert states((10, 9, 0.8), *steady)[0] == 'healthy healthy healthy'  # one early spike
    assert states(*[(10, 0.1, 0.8)] * 2, (10, 0, 0.8))[0] == 'healthy healthy healthy'  # four objects in all


def sabotage(monkeypatch, stop_at=None):
    """The model calls everything an object until iteration 100, and nothing afterwards."""
    update = DAFasterRCNN.update

    def wrong(net, done, total):
        update(net, done, total)
        with torch.no_grad():
            net.deploy().roi_head.bbox_head.fc_cls.bias[0] = 50 if done <= 100 else -50
            net.deploy().roi_head.bbox_head.fc_cls.bias[1] = -50
        if done == stop_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(DAFasterRCNN, 'update', wrong)


def test_a_collapsed_run_delivers_its_last_healthy_model_even_after_a_resume(pair, monkeypatch, capsys):
    options = {'default_hooks.checkpoint.interval': 50, 'default_hooks.checkpoint.max_keep_ckpts': 9}
    given = {'method': 'uadan_teacher', 'iters': 104, 'val': pair / 'val.json', 'resume': True}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        sabotage(patch, stop_at=102)
        adapt(pair, 'run', options, **given)
    sabotage(monkeypatch)
    run = adapt(pair, 'run', options, **given)
    looks = json.loads(Path('run/signs.json').read_text())
    assert [(look['iteration'], look['state']) for look in looks] == [
        (50, 'healthy'),
        (100, 'healthy'),
        (104, 'collapsed'),
    ]
    assert run.metrics['delivered'] == 100
    for text in (capsys.readouterr().err, run.report.read_text()):
        assert 'confident of no object' in text and 'from iteration 100' in text
    then = read_weights('run/iter_100.pth')['state_dict']
    assert all(
        then[f'methods.teacher.net.{key}'].equal(value)
        for key, value in read_weights(run.model)['state_dict'].items()
    )
    assert mmda.test(run.config, 'run/iter_100.pth', 'test')['per_class'] == run.metrics['per_class']

    control = adapt(pair, 'control', **given | {'method': 'source_only'}).metrics
    assert 'the last one' in control['collapse'] and 'delivered' not in control
    assert list(control['trained_on']) == ['source']


def test_watching_leaves_no_trace_in_the_weights(pair):
    for looks in (10, 0):
        adapt(
            pair,
            str(looks),
            {'watch.looks': looks, 'watch.roll_back': False},
            method='uadan_teacher',
            iters=52,
        )
    assert same_weights('10', '0')
    assert (Path('10/signs.json').exists(), Path('0/signs.json').exists()) == (True, False)


def test_the_merit_prefers_sure_steady_boxes_to_a_spray_to_shaky_ones_and_to_a_lost_class():
    def of(*rows, shift=0):
        first = [([20 * n, 0, 20 * n + 10, 10], *row) for n, row in enumerate(rows)]
        second = [([x1 + shift, y1, x2 + shift, y2], *row) for (x1, y1, x2, y2), *row in first]
        return merit(measure([(boxes(*first), boxes(*second))], 'ab'))

    sure = (0, 0.9), (0, 0.9), (1, 0.9)
    assert of(*sure) > max(of(*[(0, 0.33), (1, 0.33)] * 50), of(*sure, shift=2), of(*[(0, 0.99)] * 20))


def test_select_prefers_the_model_with_both_classes_and_reports_its_regret(pair, cli):
    run = adapt(pair, 'run', QUICK, method='source_only', iters=150, val=pair / 'val.json')
    content = read_weights(run.model)
    content['state_dict']['roi_head.bbox_head.fc_cls.bias'][0] = -50
    write_weights('spoilt.safetensors', content['state_dict'], content['meta'])
    blind = mmda.select([run.model, 'spoilt.safetensors'])
    scored = mmda.select([run.model, 'spoilt.safetensors'], val=pair / 'val.json')
    assert [own[:3] for own in blind.ranking] == [own[:3] for own in scored.ranking]
    best, worst = scored.ranking
    assert (best.file, best.ap50) == (run.model.absolute(), pytest.approx(run.metrics['AP50']))
    assert (blind.regret, scored.regret, scored.regret_of_last) == (None, 0, best.ap50 - worst.ap50)
    assert 'Regret: 0.0' in cli('select', 'run', '--val', pair / 'val.json')[1]
    with pytest.raises(InputError, match='--target'):
        mmda.select('spoilt.safetensors')


def test_a_few_target_labels_are_trained_on_and_declared_but_never_those_of_the_validation_data(pair):
    given = {'val': pair / 'val.json', 'method': 'uadan_teacher'}
    run = adapt(pair, 'few', target_labelled=[pair / 'target.json', pair / 'val.json'], **given)
    adapt(pair, 'apart', target_labelled=pair / 'target.json', **given)
    adapt(pair, 'none', **given)
    assert run.metrics['caveats'] == ['The labels of 6 target images are trained on.']
    assert (same_weights('few', 'apart'), same_weights('few', 'none')) == (True, False)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ''
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


NAME = '<img src=x onerror=alert(1)> & <script>'


@pytest.fixture
def report():
    labels = coco(NAME, {NAME: [(NAME, 5, 5, 40, 40)], 'b': [(NAME, 9, 9, 30, 40)]}, [NAME])
    options = {'default_hooks.logger.interval': 2}
    return adapt(
        Path(),
        NAME + ' run',
        options,
        source=labels,
        target=labels,
        val=labels,
        method='uadan_teacher',
        iters=10,
    ).report


def test_the_report_is_self_contained_keeps_names_as_text_and_says_what_before_is(report):
    page = Page(report.read_text())
    assert NAME in page.text
    assert 'not an equal-budget control' in page.text and 'a score on training data' in page.text
    assert f'torch {torch.__version__}' in page.text
    tags = [tag for tag, _ in page.tags]
    assert (tags.count('img'), tags.count('script'), tags.count('svg')) == (4, 0, 3)
    links = [value for _, own in page.tags for key, value in own.items() if key in ('src', 'href')]
    assert all(link.startswith('data:image/jpeg') for link in links)


@pytest.mark.skipif(not shutil.which('chromium'), reason='needs Chromium')
def test_in_chromium_the_report_shows_its_images_and_fits_a_phone(report):
    probe = """<iframe id=f src=page.html width=360 height=600></iframe><script>onload = () => {
        const d = f.contentDocument, e = d.documentElement;
        document.body.textContent = JSON.stringify([e.scrollWidth - e.clientWidth,
            [...d.images].map(image => image.naturalWidth > 0),
            d.querySelector('h1').textContent]) }</script>"""
    Path('probe.html').write_text(probe)
    shutil.copy(report, 'page.html')
    flags = '--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update'
    command = (
        'chromium',
        *flags.split(),
        '--allow-file-access-from-files',
        f'--user-data-dir={Path("profile").absolute()}',
    )
    shown = subprocess.run(
        [*command, '--dump-dom', Path('probe.html').absolute().as_uri()],
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert json.loads(Page(shown.stdout).text) == [0, [True] * 4, NAME + ' run']
