_base_ = ['labellers/r50_segmenter.py', 'schedules/sgd_segmentation.py', 'runtime.py']

model = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint='hf://timm/resnet101.tv_in1k')))
data = dict(
    task='segmentation',
    protocol='synthia_to_city',
    root='data',
    source=dict(path='RAND_CITYSCAPES', format='synthia', official='synthia', images=9400),
    target=dict(path='cityscapes', format='cityscapes', official='cityscapes', images=2975),
    val=dict(path='cityscapes', format='cityscapes', official='cityscapes', images=500),
    classes=[
        'road',
        'sidewalk',
        'building',
        'wall',
        'fence',
        'pole',
        'traffic light',
        'traffic sign',
        'vegetation',
        'sky',
        'person',
        'rider',
        'car',
        'bus',
        'motorcycle',
        'bicycle',
    ],
    scale=(1024, 512),
    metric='mIoU',
)
