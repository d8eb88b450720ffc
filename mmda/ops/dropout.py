"""Dropout that is quick on a CPU, where torch's Bernoulli draws take longer than the layers around them."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """The same distribution as ``nn.Dropout``'s."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or x.is_cuda:
            return super().forward(x)
        kept = torch.rand(x.shape, device=x.device).ge_(self.p)
        return x * kept.div_(1 - self.p).to(x.dtype)
