_base_ = '../_base_/visda.py'
