_base_ = '../_base_/preset_cpu.py'

model = dict(methods=dict(uadan=dict(type='UaDAN', image_hidden=128, instance_hidden=256)))
