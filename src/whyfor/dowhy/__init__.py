"""DoWhy's interface to whyfor: `import whyfor.dowhy as dowhy`. It holds no statistics itself."""

from whyfor.dowhy.model import CausalModel
from whyfor.dowhy.results import CausalEstimate, CausalRefutation, IdentifiedEstimand

__all__ = ["CausalEstimate", "CausalModel", "CausalRefutation", "IdentifiedEstimand"]
