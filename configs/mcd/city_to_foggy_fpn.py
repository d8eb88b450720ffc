_base_ = '../_base_/city_to_foggy_fpn.py'

model = dict(methods=dict(mcd=dict(type='DetectorMCD', start=10000)))
