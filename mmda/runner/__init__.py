"""From a config to a running job."""

from mmda.runner.runner import AdaptRunner

__all__ = ['AdaptRunner']
