"""The interface between the detector and a training method."""

from typing import Any

from mmdet.registry import MODELS
from torch import Tensor, nn

from mmda.models.passes import Pass, Step
from mmda.models.roi_head import Rois
from mmda.structures import Phase, Views

LABELLING = 'classification', 'segmentation', 'points'  # the tasks of a Labeller


class Method(nn.Module):
    """A term of the training objective. Only :meth:`loss` is required.

    Register a subclass in MMDetection's ``MODELS`` and name it in the detector's ``methods``.
    """

    name: str  # its key in the network's methods, set before setup
    tasks: tuple[str, ...] = ('detection',)  # for the others, loss gets a LabelStep
    domains: tuple[str, ...] = ('source', 'target')  # the loader decodes only those that some method reads
    reads_target_labels = False  # true for the oracle alone
    predicts = False  # whether prediction needs the method, which is then saved with the model
    start = 0  # the first iteration at which the method is active

    def setup(self, net: Any) -> None:
        """Build layers from the detector's widths, and refuse a detector that the method cannot use."""

    def views(self, views: Views) -> Views:
        """Views to add or replace, before any loss is computed. This is captured, like :meth:`loss`."""
        return {}

    def phases(self, active: tuple[str, ...]) -> tuple[Phase, ...] | None:
        """An iteration's updates with the methods ``active``, if several. Only one method may have any."""
        return None

    def loss(self, step: Step) -> dict[str, Tensor]:
        """Scalars with the same keys on every call. Keys starting with ``loss`` are summed; all are logged.

        This is captured in a CUDA graph. Shapes must not depend on values, nothing may be read on the
        host, and whatever changes during a run must be a buffer that is written in place.
        """
        raise NotImplementedError

    def adjust(self, run: Pass, rois: Rois) -> Rois:
        """Change the box head's output, in training and in prediction. Set ``predicts`` with it."""
        return rois

    def update(self, net: Any, done: int, total: int) -> None:
        """Called after each iteration, with ``done`` of ``total`` finished. Not captured."""

    def deploy(self, net: Any) -> Any:
        """The network to score and save."""
        return net


def registered_methods() -> dict[str, type[Method]]:
    """Every method that has been imported, by its ``type``."""
    return {
        name: cls
        for name, cls in MODELS.module_dict.items()
        if isinstance(cls, type) and issubclass(cls, Method)
    }
