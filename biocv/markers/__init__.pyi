from ._differential_expression import boundary_markers as boundary_markers
from ._differential_expression import cluster_markers as cluster_markers
from ._differential_expression import split_markers as split_markers
from ._differential_expression import top_markers as top_markers
from ._expression_matrix import Expression as Expression
