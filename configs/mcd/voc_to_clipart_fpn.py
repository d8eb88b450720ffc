_base_ = '../_base_/voc_to_clipart_fpn.py'

model = dict(methods=dict(mcd=dict(type='DetectorMCD', start=10000)))
