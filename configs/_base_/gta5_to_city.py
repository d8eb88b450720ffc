_base_ = ['labellers/r50_segmenter.py', 'schedules/sgd_segmentation.py', 'runtime.py']

model = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint='hf://timm/resnet101.tv_in1k')))
data = dict(
    task='segmentation',
    protocol='gta5_to_city',
    root='data',
    source=dict(path='gta5', format='gta5', official='gta5', images=24966),
    target=dict(path='cityscapes', format='cityscapes', official='cityscapes', images=2975),
    val=dict(path='cityscapes', format='cityscapes', official='cityscapes', images=500),
    scale=(1024, 512),
    metric='mIoU',
)
