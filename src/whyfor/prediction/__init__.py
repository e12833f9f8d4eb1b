"""What will still predict when the world shifts: training under the graph's independences.

The constraints, balancing, data sets and scikit-learn estimators need no PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whyfor.errors import Error

if TYPE_CHECKING:
    from whyfor.prediction import datasets as datasets
    from whyfor.prediction.augmentation import Augmentation as Augmentation
    from whyfor.prediction.augmentation import LearnedAugmentation as LearnedAugmentation
    from whyfor.prediction.augmentation import random_rotation as random_rotation
    from whyfor.prediction.augmentation import swap_channels as swap_channels
    from whyfor.prediction.balancing import Balancing as Balancing
    from whyfor.prediction.balancing import balance as balance
    from whyfor.prediction.baselines import CDANN as CDANN
    from whyfor.prediction.baselines import CORAL as CORAL
    from whyfor.prediction.baselines import DANN as DANN
    from whyfor.prediction.baselines import ERM as ERM
    from whyfor.prediction.baselines import IRM as IRM
    from whyfor.prediction.baselines import MMD as MMD
    from whyfor.prediction.baselines import ConditionalMMD as ConditionalMMD
    from whyfor.prediction.baselines import GroupDRO as GroupDRO
    from whyfor.prediction.baselines import VREx as VREx
    from whyfor.prediction.cacm import CACM as CACM
    from whyfor.prediction.cacm import Balance as Balance
    from whyfor.prediction.fit import Fit as Fit
    from whyfor.prediction.generator import Generator as Generator
    from whyfor.prediction.generator import learn_generator as learn_generator
    from whyfor.prediction.independence import Constraint as Constraint
    from whyfor.prediction.independence import Constraints as Constraints
    from whyfor.prediction.independence import constraints as constraints
    from whyfor.prediction.matching import MatchDG as MatchDG
    from whyfor.prediction.networks import cnn as cnn
    from whyfor.prediction.networks import mlp as mlp
    from whyfor.prediction.networks import with_features as with_features
    from whyfor.prediction.penalty import Batch as Batch
    from whyfor.prediction.penalty import Penalty as Penalty
    from whyfor.prediction.priors import CausalPrior as CausalPrior
    from whyfor.prediction.rows import Rows as Rows
    from whyfor.prediction.stable import StableClassifier as StableClassifier
    from whyfor.prediction.stable import StableRegressor as StableRegressor
    from whyfor.prediction.training import train as train

_WITHOUT_TORCH = {
    "balancing": ("Balancing", "balance"),
    "independence": ("Constraint", "Constraints", "constraints"),
    "rows": ("Rows",),
    "stable": ("StableClassifier", "StableRegressor"),
}
_WITH_TORCH = {
    "augmentation": ("Augmentation", "LearnedAugmentation", "random_rotation", "swap_channels"),
    "baselines": (
        "CDANN",
        "CORAL",
        "DANN",
        "ERM",
        "IRM",
        "MMD",
        "ConditionalMMD",
        "GroupDRO",
        "VREx",
    ),
    "cacm": ("CACM", "Balance"),
    "fit": ("Fit",),
    "generator": ("Generator", "learn_generator"),
    "matching": ("MatchDG",),
    "networks": ("cnn", "mlp", "with_features"),
    "penalty": ("Batch", "Penalty"),
    "priors": ("CausalPrior",),
    "training": ("train",),
}
_HOMES = {name: home for home, names in (_WITHOUT_TORCH | _WITH_TORCH).items() for name in names}

__all__ = ["datasets"]
__all__ += _HOMES


class NeedsTorch(Error, ImportError):
    """A part that trains networks was asked for, and PyTorch is not installed."""


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module(f"{__name__}.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "torch":
            raise
        raise NeedsTorch(
            f"{name} needs PyTorch. Run pip install torch, or pip install '.[predict]' in a clone "
            "of whyfor. For tables, StableClassifier and StableRegressor work without it."
        ) from None


def __dir__() -> list[str]:
    return sorted(__all__)
