_base_ = ['labellers/r50_classifier.py', 'schedules/adamw_1k.py', 'runtime.py']

model = dict(
    backbone=dict(
        depth=18,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(2,),
        frozen_stages=1,
        init_cfg=dict(checkpoint='hf://timm/resnet18.tv_in1k'),
    ),
    head=dict(layers=[('dropout', 0.5), ('fc', 256, 256), ('dropout', 0.5), ('fc', 256, 256)], width=256),
)
data = dict(task='classification', source=None, target=None, val=None, scale=(64, 64), metric='accuracy')
train_dataloader = dict(batch_size=16, flip=0)  # a mirrored digit or arrow is another class
train_cfg = dict(val_interval=100)
auto_scale_lr = dict(base_batch_size=16)
