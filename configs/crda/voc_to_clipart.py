_base_ = '../_base_/voc_to_clipart.py'

model = dict(methods=dict(crda=dict(type='CRDA', local=False)))
