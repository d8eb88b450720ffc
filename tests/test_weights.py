"""Pretrained backbones, model files and checkpoints."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
import torchvision
from detectors import build
from mmengine.logging import HistoryBuffer
from samples import put

import mmda
from mmda.errors import InputError
from mmda.models.model_file import load_model
from mmda.weights import read_weights, write_weights

STORED = Path(__file__).parent / 'formats'


def from_file(form, state):
    torch.save(state, 'weights.pth')
    net = build(form, {'model.backbone.init_cfg': {'type': 'Pretrained', 'checkpoint': 'weights.pth'}})
    net.init_weights()
    return net


def test_one_file_fills_the_backbone_and_res5():
    state = torchvision.models.resnet50().state_dict()
    net = from_file('c4', state)
    loaded = net.backbone.state_dict() | net.roi_head.shared_head.state_dict()
    assert loaded.keys() == state.keys() - {'fc.weight', 'fc.bias'}
    assert all(value.equal(state[key]) for key, value in loaded.items())


def test_weights_that_do_not_load_are_an_error():
    state = torchvision.models.resnet18().state_dict()
    for wrong in (
        torchvision.models.resnet34().state_dict(),
        {f'model.{key}': value for key, value in state.items()},
    ):
        with pytest.raises(InputError, match=r'weights\.pth does not fit'):
            from_file('small', wrong)
    for name in ('cut.pth', 'cut.safetensors'):
        with pytest.raises(InputError, match='not a readable weights file'):
            read_weights(put(name, Path('weights.pth').read_bytes()[:500]))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ('ran',)


def test_reading_a_checkpoint_runs_none_of_its_code():
    state = {'weight': torch.ones(2)}
    torch.save({'state_dict': state, 'message_hub': HistoryBuffer([1.0], [1])}, 'stock.pth')
    assert read_weights('stock.pth')['state_dict']['weight'].equal(state['weight'])
    torch.save({'state_dict': state, 'extra': MakesAFolder()}, 'other.pth')
    with pytest.raises(InputError):
        read_weights('other.pth')
    assert not Path('ran').exists()


def test_a_model_file_may_name_only_detector_parts_and_known_versions():
    content = read_weights(STORED / '1/model.safetensors')
    write_weights('newer.safetensors', content['state_dict'], content['meta'] | {'format_version': 99})
    with pytest.raises(InputError, match='newer mmda'):
        load_model('newer.safetensors')
    content['meta']['detector']['neck'] = {'type': 'os.mkdir', 'path': 'ran'}
    write_weights('other.safetensors', content['state_dict'], content['meta'])
    with pytest.raises(InputError, match='cannot hold'):
        load_model('other.safetensors')


@pytest.mark.parametrize('version', sorted(folder.name for folder in STORED.glob('[0-9]*')))
def test_files_of_each_format_version_still_open(version, pair, monkeypatch):
    shutil.copytree(STORED / version, 'run')
    expected = json.loads(Path('run/expected.json').read_text())
    found = json.loads(mmda.predict('run/model.safetensors', 'run/image.png', 'out').read_text())
    assert found['categories'] == expected['categories']
    for ours, stored in zip(found['annotations'], expected['annotations'], strict=True):
        assert [*ours['bbox'], ours['score']] == pytest.approx([*stored['bbox'], stored['score']], abs=0.01)

    Path('run/model.safetensors').unlink()
    monkeypatch.setattr(torch.backends.mkldnn, 'enabled', False)  # the model has fewer than tiny.CHANNELS
    mmda.train('run/config.py', 'run', data_root=pair, resume=True)
    assert read_weights('run/iter_40.pth')['optimizer']['state'][0]['step'] == 40
