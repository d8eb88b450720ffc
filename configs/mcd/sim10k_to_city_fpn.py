_base_ = '../_base_/sim10k_to_city_fpn.py'

model = dict(methods=dict(mcd=dict(type='DetectorMCD', start=10000)))
