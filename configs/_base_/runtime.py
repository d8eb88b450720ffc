custom_imports = dict(imports=['mmda.register'])
default_scope = 'mmdet'
runner_type = 'AdaptRunner'

default_hooks = dict(
    sampler_seed=None,
    logger=dict(type='LoggerHook', interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type='SafeCheckpointHook', interval=5000, minutes=10, max_keep_ckpts=2),
)
custom_hooks = []
watch = dict(looks=10, roll_back=True)  # label-free checks of a detector on the target
env_cfg = dict(cudnn_benchmark=True, mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0))
# Training's scalars are logged as means over the window. Learning rates and scores are logged as they are.
log_processor = dict(by_epoch=False, window_size=50, mean_pattern='[.]|loss|time|grad_norm')
log_level = 'INFO'
visualizer = None

randomness = dict(seed=0, deterministic=False)
work_dir = None
load_from = None
resume = False
