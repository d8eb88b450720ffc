data = dict(
    protocol='sim10k_to_city',
    root='data',
    source=dict(path='sim10k', format='voc', split='all', official='sim10k', images=10000),
    target=dict(path='cityscapes', format='cityscapes', official='cityscapes', images=2975),
    val=dict(path='cityscapes', format='cityscapes', official='cityscapes', images=500),
    classes=['car'],
    scale=(1200, 600),
    metric='coco',
)
