"""Tensor functions with fixed output shapes. None needs the host when the Triton kernels are in use."""
