from ._gene_modules import MODULE_RULE as MODULE_RULE
from ._gene_modules import ModuleProfiles as ModuleProfiles
from ._gene_modules import describe_modules as describe_modules
from ._gene_modules import held_out_scores as held_out_scores
from ._gene_modules import refine_modules as refine_modules
from ._preservation import preservation_table as preservation_table
