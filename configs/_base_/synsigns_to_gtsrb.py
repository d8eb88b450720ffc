_base_ = ['labellers/signs.py', 'schedules/adam_20k.py', 'runtime.py']

data = dict(
    task='classification',
    protocol='synsigns_to_gtsrb',
    root='data',
    source=dict(path='synsigns', official='synsigns', images=100000),
    target=dict(path='gtsrb', official='gtsrb', images=26640),
    val=dict(path='gtsrb', official='gtsrb', images=12630),
    scale=(40, 40),
    metric='accuracy',
)
