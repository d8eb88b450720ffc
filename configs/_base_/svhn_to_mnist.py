_base_ = ['labellers/svhn.py', 'schedules/adam_20k.py', 'runtime.py']

data = dict(
    task='classification',
    protocol='svhn_to_mnist',
    root='data',
    source=dict(path='svhn', official='svhn', images=73257),
    target=dict(path='mnist', official='mnist', images=60000),
    val=dict(path='mnist', official='mnist', images=10000),
    scale=(32, 32),
    metric='accuracy',
)
