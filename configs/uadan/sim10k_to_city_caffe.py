# The paper's own Caffe-style ResNet-50. Put this file under checkpoints/ first:
# resnet50_msra-5891d200.pth, which MMDetection calls open-mmlab://detectron2/resnet50_caffe.
_base_ = './sim10k_to_city.py'

model = dict(
    data_preprocessor=dict(mean=[103.530, 116.280, 123.675], std=[1.0, 1.0, 1.0], bgr_to_rgb=False),
    backbone=dict(style='caffe', init_cfg=dict(checkpoint='checkpoints/resnet50_msra-5891d200.pth')),
    roi_head=dict(shared_head=dict(style='caffe')),
)
