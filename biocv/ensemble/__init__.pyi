from ._coassociation import coassociation as coassociation
from ._coassociation import consensus_cdf as consensus_cdf
from ._consensus import Consensus as Consensus
from ._consensus import consensus as consensus
from ._generate import generate as generate
from ._sweep import Sweep as Sweep
from ._sweep import sweep as sweep
