# Under this preset's AdamW, reversed gradients are 0.3 times as strong as published.
_base_ = '../_base_/preset_cpu.py'

model = dict(methods=dict(uadan=dict(type='UaDAN', reversal=0.03, image_hidden=128, instance_hidden=256)))
