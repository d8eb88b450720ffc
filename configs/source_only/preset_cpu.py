_base_ = '../_base_/preset_cpu.py'
