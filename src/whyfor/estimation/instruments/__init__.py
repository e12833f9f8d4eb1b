"""Effects from instruments, with intervals that hold however weak those are."""

from whyfor.estimation.instruments.estimators import (
    InstrumentAIPW,
    InstrumentDML,
    TwoStageLeastSquares,
)

__all__ = ["InstrumentAIPW", "InstrumentDML", "TwoStageLeastSquares"]
