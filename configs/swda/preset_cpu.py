# Under this preset's AdamW, reversed gradients are 0.3 times as strong as published.
_base_ = '../_base_/preset_cpu.py'

model = dict(backbone=dict(frozen_stages=0), methods=dict(swda=dict(type='SWDA', reversal=0.3, hidden=32)))
