_base_ = ['labellers/r50_segmenter.py', 'schedules/adamw_1k.py', 'runtime.py']

model = dict(
    backbone=dict(
        depth=18,
        num_stages=3,
        strides=(1, 2, 1),
        dilations=(1, 1, 2),
        out_indices=(2,),
        init_cfg=dict(checkpoint='hf://timm/resnet18.tv_in1k'),
    ),
    head=dict(width=256),
)
data = dict(task='segmentation', source=None, target=None, val=None, scale=(192, 128), metric='mIoU')
train_cfg = dict(val_interval=100)
