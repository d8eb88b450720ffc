_base_ = ['labellers/usps.py', 'schedules/adam_4k.py', 'runtime.py']

data = dict(
    task='classification',
    protocol='mnist_to_usps_small',
    root='data',
    source=dict(path='mnist', official='mnist', limit=2000),
    target=dict(path='usps', official='usps', limit=1800),
    val=dict(path='usps', official='usps', images=2007),
    scale=(28, 28),
    metric='accuracy',
)
