data = dict(
    protocol='city_to_vistas',
    root='data',
    source=dict(path='cityscapes', format='cityscapes', official='cityscapes', images=2975),
    target=dict(path='vistas', format='vistas', official='vistas', images=18000),
    val=dict(path='vistas', format='vistas', official='vistas', images=2000),
    classes=['person', 'rider', 'car', 'truck', 'bus', 'train', 'motorcycle', 'bicycle'],
    scale=(2048, 1024),
    metric='coco',
)
