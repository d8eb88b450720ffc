_base_ = ['labellers/r50_classifier.py', 'schedules/sgd_visda.py', 'runtime.py']

model = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint='hf://timm/resnet101.tv_in1k')))
# As the protocol has it, the images that are scored are also the unlabelled target.
data = dict(
    task='classification',
    protocol='visda',
    root='data',
    source=dict(path='visda/train', official='visda', images=152397),
    target=dict(path='visda/validation', official='visda', images=55388),
    val=dict(path='visda/validation', official='visda', images=55388),
    scale=(224, 224),
    crop=0.875,
    metric='class_mean',
)
