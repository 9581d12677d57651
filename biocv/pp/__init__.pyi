from ._filters import filter_complete as filter_complete
from ._filters import filter_cv as filter_cv
from ._filters import filter_fold_change as filter_fold_change
from ._impute import impute as impute
from ._pca import pca as pca
from ._prepare import prepare as prepare
from ._prepare import prepare_copy as prepare_copy
from ._standardize import standardize as standardize
