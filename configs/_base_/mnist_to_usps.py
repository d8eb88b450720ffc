_base_ = ['labellers/usps.py', 'schedules/adam_4k.py', 'runtime.py']

data = dict(
    task='classification',
    protocol='mnist_to_usps',
    root='data',
    source=dict(path='mnist', official='mnist', images=60000),
    target=dict(path='usps', official='usps', images=7291),
    val=dict(path='usps', official='usps', images=2007),
    scale=(28, 28),
    metric='accuracy',
)
