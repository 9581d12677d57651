from ._bundled import pbmc_go, spellman
from ._pbmc import pbmc3k
from ._synthetic import gaussian_8dik
from ._yeast import (
    funcat,
    gasch,
    spellman_genome,
    spellman_motifs,
    yeast_aliases,
    yeast_binding,
    yeast_go,
    yeast_promoters,
    yeastract,
)
