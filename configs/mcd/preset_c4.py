_base_ = '../_base_/preset_c4.py'

model = dict(methods=dict(mcd=dict(type='DetectorMCD', start=10000)))
