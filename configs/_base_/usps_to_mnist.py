_base_ = ['labellers/usps.py', 'schedules/adam_4k.py', 'runtime.py']

data = dict(
    task='classification',
    protocol='usps_to_mnist',
    root='data',
    source=dict(path='usps', official='usps', images=7291),
    target=dict(path='mnist', official='mnist', images=60000),
    val=dict(path='mnist', official='mnist', images=10000),
    scale=(28, 28),
    metric='accuracy',
)
