_base_ = '../_base_/preset_fpn.py'

model = dict(methods=dict(mcd=dict(type='DetectorMCD', start=10000)))
