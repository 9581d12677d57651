from ._classifiers import diversity_curve as diversity_curve
from ._classifiers import feasible_region as feasible_region
from ._classifiers import improvement_curve as improvement_curve
from ._classifiers import majority_curve as majority_curve
from ._classifiers import vote as vote
from ._consensus import consensus_cdf as consensus_cdf
from ._consensus import consensus_heatmap as consensus_heatmap
from ._consensus import varying_k as varying_k
