"""Tasks whose test rows come from another environment than their training rows."""

from whyfor.prediction.datasets.digits import mnist, read_mnist
from whyfor.prediction.datasets.objects import norb_stand_in, read_small_norb, small_norb
from whyfor.prediction.datasets.synthetic import slabs
from whyfor.prediction.datasets.task import Task

__all__ = ["Task", "mnist", "norb_stand_in", "read_mnist", "read_small_norb", "slabs", "small_norb"]
