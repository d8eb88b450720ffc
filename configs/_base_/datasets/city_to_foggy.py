data = dict(
    protocol='city_to_foggy',
    root='data',
    source=dict(path='cityscapes', format='cityscapes', official='cityscapes', images=2975),
    target=dict(path='cityscapes', format='cityscapes', fog=0.02, official='foggy_cityscapes', images=2975),
    val=dict(path='cityscapes', format='cityscapes', fog=0.02, official='foggy_cityscapes', images=500),
    classes=['person', 'rider', 'car', 'truck', 'bus', 'train', 'motorcycle', 'bicycle'],
    scale=(1200, 600),
    metric='coco',
)
