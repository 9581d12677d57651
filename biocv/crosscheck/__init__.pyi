from ._checks import check_against_r as check_against_r
from ._comparison import assign_silhouette_names as assign_silhouette_names
from ._export import export_validation as export_validation
