from ._hierarchical import Tree as Tree
from ._hierarchical import hierarchical as hierarchical
from ._kmeans import KMeans as KMeans
from ._kmeans import kmeans as kmeans
from ._leiden import leiden as leiden
from ._som import Som as Som
from ._som import som as som
