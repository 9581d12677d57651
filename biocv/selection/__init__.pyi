from ._column_stability import column_stability as column_stability
from ._gap import gap_statistic as gap_statistic
from ._prediction_strength import prediction_strength as prediction_strength
from ._stability import Stability as Stability
from ._stability import stability as stability
from ._sweep import Sweep as Sweep
from ._sweep import sweep as sweep
