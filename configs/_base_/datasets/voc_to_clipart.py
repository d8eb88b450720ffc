# The 800/200 cut of Clipart1k is mmda's own. For the authors', set data.target.split and data.val.split.
data = dict(
    protocol='voc_to_clipart',
    root='data',
    source=[
        dict(path='VOCdevkit/VOC2007', format='voc', split='train', official='voc', images=2501),
        dict(path='VOCdevkit/VOC2012', format='voc', split='train', official='voc', images=5717),
    ],
    target=dict(path='clipart', format='voc', split='first80', official='clipart', images=800),
    val=dict(path='clipart', format='voc', split='last20', official='clipart', images=200),
    classes=[
        *('aeroplane', 'bicycle', 'bird', 'boat', 'bottle', 'bus', 'car', 'cat', 'chair', 'cow'),
        *('diningtable', 'dog', 'horse', 'motorbike', 'person', 'pottedplant', 'sheep', 'sofa'),
        *('train', 'tvmonitor'),
    ],
    scale=(1200, 600),
    metric='voc07',
)
