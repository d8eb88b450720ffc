model = {
    'type': 'DAFasterRCNN',
    'data_preprocessor': {
        'type': 'DetDataPreprocessor',
        'mean': [123.675, 116.28, 103.53],
        'std': [58.395, 57.12, 57.375],
        'bgr_to_rgb': True,
        'pad_size_divisor': 16,
    },
    'backbone': {
        'type': 'ResNet',
        'depth': 18,
        'num_stages': 3,
        'out_indices': (1, 2),
        'frozen_stages': 1,
        'norm_cfg': {'type': 'BN', 'requires_grad': False},
        'norm_eval': True,
        'style': 'pytorch',
        'init_cfg': None,
        'strides': (1, 2, 2),
        'dilations': (1, 1, 1),
        'base_channels': 2,
    },
    'neck': {
        'type': 'FPN',
        'in_channels': [4, 8],
        'out_channels': 8,
        'num_outs': 2,
        'norm_cfg': {'type': 'GN', 'num_groups': 8},
    },
    'rpn_head': {
        'type': 'RPNHead',
        'in_channels': 8,
        'feat_channels': 8,
        'anchor_generator': {
            'type': 'AnchorGenerator',
            'scales': [1, 1.5, 2.2, 3.3],
            'ratios': [0.5, 1.0, 2.0],
            'strides': [8, 16],
            'base_sizes': [10, 50],
        },
        'bbox_coder': {
            'type': 'DeltaXYWHBBoxCoder',
            'target_means': [0.0, 0.0, 0.0, 0.0],
            'target_stds': [1.0, 1.0, 1.0, 1.0],
        },
        'loss_cls': {'type': 'CrossEntropyLoss', 'use_sigmoid': True, 'loss_weight': 1.0},
        'loss_bbox': {'type': 'L1Loss', 'loss_weight': 1.0},
    },
    'roi_head': {
        'type': 'StandardRoIHead',
        'bbox_roi_extractor': {
            'type': 'SingleRoIExtractor',
            'roi_layer': {'type': 'RoIAlign', 'output_size': 5, 'sampling_ratio': 0},
            'out_channels': 8,
            'featmap_strides': [8, 16],
        },
        'bbox_head': {
            'type': 'Shared2FCBBoxHead',
            'in_channels': 8,
            'fc_out_channels': 8,
            'roi_feat_size': 5,
            'num_classes': None,
            'bbox_coder': {
                'type': 'DeltaXYWHBBoxCoder',
                'target_means': [0.0, 0.0, 0.0, 0.0],
                'target_stds': [0.1, 0.1, 0.2, 0.2],
            },
            'reg_class_agnostic': False,
            'loss_cls': {'type': 'CrossEntropyLoss', 'use_sigmoid': False, 'loss_weight': 1.0},
            'loss_bbox': {'type': 'L1Loss', 'loss_weight': 1.0},
        },
    },
    'train_cfg': {
        'rpn': {
            'assigner': {
                'type': 'MaxIoUAssigner',
                'pos_iou_thr': 0.7,
                'neg_iou_thr': 0.3,
                'min_pos_iou': 0.3,
                'match_low_quality': True,
                'ignore_iof_thr': -1,
            },
            'sampler': {
                'type': 'RandomSampler',
                'num': 128,
                'pos_fraction': 0.5,
                'neg_pos_ub': -1,
                'add_gt_as_proposals': False,
            },
            'allowed_border': -1,
            'pos_weight': -1,
            'debug': False,
        },
        'rpn_proposal': {
            'nms_pre': 500,
            'max_per_img': 200,
            'nms': {'type': 'nms', 'iou_threshold': 0.7},
            'min_bbox_size': 0,
        },
        'rcnn': {
            'assigner': {
                'type': 'MaxIoUAssigner',
                'pos_iou_thr': 0.5,
                'neg_iou_thr': 0.5,
                'min_pos_iou': 0.5,
                'match_low_quality': False,
                'ignore_iof_thr': -1,
            },
            'sampler': {
                'type': 'RandomSampler',
                'num': 64,
                'pos_fraction': 0.25,
                'neg_pos_ub': -1,
                'add_gt_as_proposals': True,
            },
            'pos_weight': -1,
            'debug': False,
        },
    },
    'test_cfg': {
        'rpn': {
            'nms_pre': 600,
            'max_per_img': 300,
            'nms': {'type': 'nms', 'iou_threshold': 0.7},
            'min_bbox_size': 0,
        },
        'rcnn': {
            'score_thr': 0.05,
            'nms': {'type': 'nms', 'iou_threshold': 0.5},
            'max_per_img': 3,
        },
    },
    '_scope_': 'mmdet',
    'methods': {
        'det': {'type': 'Supervised'},
        'uadan': {'type': 'UaDAN', 'image_hidden': 4, 'instance_hidden': 4},
    },
}
train_dataloader = {'batch_size': 2, 'num_workers': 0, 'flip': 0.5}
train_cfg = {'type': 'AdaptLoop', 'max_iters': 40}
optim_wrapper = {
    'type': 'OptimWrapper',
    'optimizer': {'type': 'AdamW', 'lr': 0.01, 'weight_decay': 0.0001},
}
param_scheduler = [
    {'type': 'LinearLR', 'start_factor': 0.1, 'by_epoch': False, 'end': 2},
    {'type': 'MultiStepLR', 'milestones': [32], 'gamma': 0.1, 'by_epoch': False},
]
custom_imports = {'imports': ['mmda.register']}
default_scope = 'mmdet'
runner_type = 'AdaptRunner'
default_hooks = {
    'sampler_seed': None,
    'logger': {'type': 'LoggerHook', 'interval': 50, 'log_metric_by_epoch': False},
    'checkpoint': {'type': 'SafeCheckpointHook', 'interval': 38, 'minutes': 10, 'max_keep_ckpts': 2},
}
custom_hooks = []
env_cfg = {
    'cudnn_benchmark': True,
    'mp_cfg': {'mp_start_method': 'fork', 'opencv_num_threads': 0},
}
log_processor = {'by_epoch': False, 'window_size': 50, 'mean_pattern': '(?!.*lr$).*'}
log_level = 'INFO'
visualizer = None
randomness = {'seed': 0, 'deterministic': False}
load_from = None
resume = False
data = {
    'source': 'source.json',
    'target': 'target',
    'val': [],
    'scale': (96, 64),
    'class_map': {},
    'metric': 'coco',
    'root': 'data',
}
