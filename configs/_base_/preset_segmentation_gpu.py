_base_ = ['labellers/r50_segmenter.py', 'schedules/sgd_segmentation.py', 'runtime.py']

data = dict(task='segmentation', source=None, target=None, val=None, scale=(1024, 512), metric='mIoU')
train_cfg = dict(max_iters=10000, val_interval=1000)
