"""Write the files of tests/io/from_python with loompy 3.0.8 and BBKNN 1.6.

Run it with that directory as the working directory.
"""

import anndata
import loompy
import numpy as np
import scanpy as sc

cell_attributes = {"CellID": ["c1", "c2", "c3"], "type": ["T", "B", "T"], "tsne": np.eye(3, 2)}
loompy.create("loompy.loom", np.arange(6.0).reshape(2, 3), {"Gene": ["a", "b"]}, cell_attributes)

batch, cell_type = np.arange(120) % 2, np.arange(120) // 60
components = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
components[:, :2] += 9 * np.column_stack([batch, cell_type])
adata = anndata.AnnData(obs={"run": batch.astype(str), "kind": cell_type.astype(str)})
adata.obsm["X_pca"] = components
sc.external.pp.bbknn(adata, batch_key="run", n_pcs=4, neighbors_within_batch=6)
adata.write_h5ad("bbknn.h5ad", compression="gzip")
