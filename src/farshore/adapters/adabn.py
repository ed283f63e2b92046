"""AdaBN (Li et al., 2016)."""

from farshore.adapters.base import register
from farshore.adapters.normalization import NormalizationAdapter


@register
class AdaBN(NormalizationAdapter):
    """Estimates BatchNorm statistics from scratch."""

    name = "adabn"
    lacking = "re-estimates BatchNorm statistics, and {} has no BatchNorm. Use --adapt tent or auto."
