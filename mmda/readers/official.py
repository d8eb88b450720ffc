"""Where the benchmarks' data comes from, for the message that says it is missing."""

from mmda.errors import InputError
from mmda.files import PathLike

_CITYSCAPES = 'the Cityscapes team, https://www.cityscapes-dataset.com/downloads/ (needs an account)'
_GT_FINE = 'cityscapes/gtFine/{train,val}/<city>/*_gtFine_instanceIds.png'
_VOC = '{JPEGImages,Annotations,ImageSets/Main}/'

# Archives, who publishes them, and the tree that they unpack to.
_SOURCES = {
    'cityscapes': (
        'leftImg8bit_trainvaltest.zip and gtFine_trainvaltest.zip',
        _CITYSCAPES,
        ['cityscapes/leftImg8bit/{train,val}/<city>/*_leftImg8bit.png', _GT_FINE],
    ),
    'foggy_cityscapes': (
        'leftImg8bit_trainvaltest_foggy.zip and gtFine_trainvaltest.zip',
        _CITYSCAPES,
        ['cityscapes/leftImg8bit_foggy/{train,val}/<city>/*_leftImg8bit_foggy_beta_0.02.png', _GT_FINE],
    ),
    'sim10k': (
        'the 10k images and annotations of "Driving in the Matrix" (repro_10k_images.tgz, '
        'repro_10k_annotations.tgz)',
        'the University of Michigan, https://fcav.engin.umich.edu/projects/driving-in-the-matrix',
        ['sim10k/VOC2012/{JPEGImages,Annotations}/'],
    ),
    'voc': (
        'VOCtrainval_06-Nov-2007.tar and VOCtrainval_11-May-2012.tar',
        'the PASCAL VOC project, http://host.robots.ox.ac.uk/pascal/VOC/',
        [f'VOCdevkit/VOC2007/{_VOC}', f'VOCdevkit/VOC2012/{_VOC}'],
    ),
    'clipart': (
        'clipart.zip (Clipart1k)',
        'Inoue et al., https://github.com/naoto0804/cross-domain-detection',
        ['clipart/{JPEGImages,Annotations}/'],
    ),
    'vistas': (
        'the Mapillary Vistas archive, v1.2 or v2.0,',
        'Mapillary, https://www.mapillary.com/dataset/vistas (needs an account)',
        [
            'vistas/{training,validation}/images/',
            'vistas/config_v1.2.json and vistas/validation/v1.2/instances/ (from the v2.0 archive)',
            'or vistas/config.json and vistas/validation/instances/ (from the v1.2 archive)',
        ],
    ),
    'gta5': (
        'the ten parts of images and labels of "Playing for Data"',
        'Richter et al., https://download.visinf.tu-darmstadt.de/data/from_games/',
        ['gta5/{images,labels}/*.png'],
    ),
    'synthia': (
        'SYNTHIA-RAND-CITYSCAPES',
        'the SYNTHIA project, https://synthia-dataset.net/downloads/',
        ['RAND_CITYSCAPES/{RGB,GT/LABELS}/*.png'],
    ),
    'visda': (
        'train.tar and validation.tar of the classification track',
        'the VisDA-2017 challenge, https://github.com/VisionLearningGroup/taskcv-2017-public',
        ['visda/{train,validation}/<class>/'],
    ),
    'synsigns': (
        'the synthetic traffic signs of Moiseev et al., 2013,',
        'its authors',
        ["synsigns/<GTSRB's class number, 0 to 42>/", 'or synsigns.npz, with x_train and y_train'],
    ),
}


def missing(path: PathLike, name: str | None) -> InputError:
    """The error for ``path``, which should hold (part of) the public data set ``name``."""
    if name not in _SOURCES:
        return InputError(f'{path}: no such file or folder.')
    archives, publisher, tree = _SOURCES[name]
    return InputError(
        f'{path} is missing or empty. Get {archives} from {publisher}.\n'
        'Unpack under data/, or under the folder given with --data-root, so that it holds:\n  '
        + '\n  '.join(tree)
    )
