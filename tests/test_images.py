import os

import cv2
import numpy as np
import pytest
import samples
from PIL import Image, ImageOps
from samples import picture, put

from mmda import images
from mmda.errors import InputError
from mmda.readers.domains import load
from mmda.readers.spec import Spec


def tagged(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'webp', 'tif'])
@pytest.mark.parametrize('orientation', range(1, 9))
def test_images_are_turned_upright(suffix, orientation):
    file = picture(f'a.{suffix}', exif=tagged(orientation))
    expected = np.array(ImageOps.exif_transpose(Image.open(file)), int)
    pixels, tag = images.open_image(file)
    assert tag == orientation
    assert np.abs(pixels - expected).mean() < 2


def test_labels_for_the_unrotated_image_are_refused_or_noted():
    file = samples.coco('set')
    picture('set/a.jpg', exif=tagged(6))
    picture('set/b.jpg', exif=tagged(3))
    checked = load(Spec(str(file)))
    assert 'a.jpg' in checked.faults[0]
    assert 'unrotated' in checked.faults[0]
    assert 'orientation tag' in checked.notes[0]
    assert 'b.jpg' in checked.notes[0]


@pytest.mark.parametrize(
    ('mode', 'suffix'),
    [('L', 'png'), ('LA', 'png'), ('P', 'png'), ('RGBA', 'png'), ('1', 'png'), ('CMYK', 'jpg')],
)
def test_other_modes_become_rgb(mode, suffix):
    Image.open(picture('rgb.png')).convert(mode).save(f'a.{suffix}')
    expected = np.array(Image.open(f'a.{suffix}').convert('RGB'), int)
    assert np.abs(images.open_image(f'a.{suffix}').pixels - expected).mean() < 2


@pytest.mark.parametrize('bits', [8, 10, 12, 16])
@pytest.mark.parametrize('suffix', ['png', 'tif'])
def test_sixteen_bit_files_keep_their_contrast(bits, suffix):
    cv2.imwrite(f'a.{suffix}', np.array([[87, 100]], np.uint16) << (bits - 8))
    assert images.open_image(f'a.{suffix}').pixels.tolist() == [[[87] * 3, [100] * 3]]


def test_broken_files_are_named():
    Image.fromarray(np.ones((4, 4), np.float32)).save('float.tif')
    cut = [put(f'cut.{suffix}', picture(f'a.{suffix}').read_bytes()[:-900]) for suffix in ('jpg', 'png')]
    with pytest.raises(InputError, match=r'float\.tif: float32'):
        images.open_image('float.tif')
    for file in (put('empty.jpg', b''), put('page.jpg', '<html>'), *cut):
        with pytest.raises(InputError, match=str(file)):
            images.open_image(file)


@pytest.mark.filterwarnings('ignore::PIL.Image.DecompressionBombWarning')
@pytest.mark.parametrize('side', [17_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(side):
    with pytest.raises(InputError, match='megapixels'):
        images.open_image(put('huge.pgm', f'P5 {side} {side} 255 '))


def test_resizing_equals_mmcvs():
    import mmcv

    for size in ((1024, 2048), (375, 500), (333, 77), (50, 400)):
        pixels = np.array(Image.open(picture('a.bmp', size)))
        ours = images.resize(pixels, images.fitted(np.array(size), (1200, 600)))
        assert np.array_equal(ours, mmcv.imrescale(pixels, (1200, 600)))


def test_the_cache_notices_a_changed_file_even_with_its_old_date():
    file = samples.coco('set')
    assert not load(Spec(str(file))).faults
    before = os.stat('set/a.jpg')
    put('set/a.jpg', bytes(before.st_size))
    os.utime('set/a.jpg', ns=(before.st_atime_ns, before.st_mtime_ns))
    assert 'a.jpg' in load(Spec(str(file))).faults[0]
