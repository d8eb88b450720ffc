"""The training loop, its hooks and its checkpoints. It knows a model only as a ``Trainable``."""
