_base_ = ['labellers/r50_classifier.py', 'schedules/sgd_visda.py', 'runtime.py']

data = dict(task='classification', source=None, target=None, val=None, scale=(224, 224), metric='accuracy')
train_dataloader = dict(flip=0)  # a mirrored digit or arrow is another class
train_cfg = dict(max_iters=3000, val_interval=300)
