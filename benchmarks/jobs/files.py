"""Reading, writing and preprocessing."""

import contextlib
import gzip
import io
import tempfile
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse, stats
from sklearn.decomposition import PCA

import biocv as bcv
from benchmarks.harness import Case, Peer, compute_max_difference, get_data_path


def decompress_file(name, directory):
    """Decompress a data file into `directory`, so that neither side is timed on gzip."""
    path = Path(directory, name)
    path.write_bytes(gzip.decompress(get_data_path(f"{name}.gz").read_bytes()))
    return path


def compare_values(actual, expected):
    expected = (
        expected.X if isinstance(expected, anndata.AnnData) else expected.select_dtypes("number")
    )
    return compute_max_difference(np.nan_to_num(actual.X.T), np.nan_to_num(expected))


def benchmark_expression_tables():
    with tempfile.TemporaryDirectory() as directory:
        tall = Path(directory, "tall.tsv")
        values = np.random.default_rng(0).normal(size=(20_000, 300)).round(4)
        pd.DataFrame(values).rename(index="g{}".format, columns="s{}".format).to_csv(tall, sep="\t")
        tables = {
            "Gasch, 6,152 x 173 with gaps": decompress_file("gasch_stress.tsv", directory),
            "pbmc3k, 2,000 x 2,638": decompress_file("pbmc3k_counts_2000genes.tsv", directory),
            "Gaussian, 20,000 x 300": tall,
        }
        for data, path in tables.items():
            readers = {"pandas.read_csv": partial(pd.read_csv, path, sep="\t", index_col=0)}
            if "gaps" not in data:  # it rejects missing values and annotations
                readers["anndata.read_text"] = partial(
                    anndata.io.read_text, path, delimiter="\t", first_column_names=True
                )
            peers = [Peer(name, run, difference=compare_values) for name, run in readers.items()]
            run = partial(bcv.io.read_expression, path)
            yield Case("io.read_expression", data, run, peers, target=None, interface="file")


def benchmark_h5ad():
    with tempfile.TemporaryDirectory() as directory:
        rng, path = np.random.default_rng(0), Path(directory, "cells.h5ad")
        X = sparse.csr_matrix(rng.poisson(0.3, (1000, 2000)), dtype=np.float32)
        adata = anndata.AnnData(sparse.vstack([X] * 50), obsm={"X_pca": rng.random((50_000, 50))})
        adata.write_h5ad(path)
        peer = Peer(
            "anndata.read_h5ad",
            partial(anndata.read_h5ad, path),
            note="also reads X",
            difference=lambda a, b: compute_max_difference(a.obsm["X_pca"], b.obsm["X_pca"]),
        )
        run = partial(bcv.io.read_expression, path, matrices=False)
        yield Case("io.read_expression, no X", "50,000 cells", run, [peer], interface="file")


def benchmark_labels():
    with tempfile.TemporaryDirectory() as directory:
        codes = np.random.default_rng(0).integers(20, size=(200_000, 10))
        frame = pd.DataFrame(codes).rename(index="c{}".format, columns="k{}".format)
        frame, data = frame.astype(str).astype("category"), "200,000 cells x 10 labellings"
        path = Path(directory, "labels.csv")
        peer = Peer(
            "pandas.to_csv", partial(frame.to_csv, Path(directory, "peer")), difference=None
        )
        run = partial(bcv.io.write_table, frame, path)
        yield Case("io.write_table", data, run, [peer], interface="file")
        run()
        peer = Peer("pandas.read_csv", partial(pd.read_csv, path, index_col=0, dtype=str))
        yield Case(
            "io.read_labels",
            data,
            partial(bcv.io.read_labels, path),
            [peer],
            target=None,
            interface="file",
        )


def benchmark_gene_ontology():
    from goatools.anno.gaf_reader import GafReader
    from goatools.obo_parser import GODag

    def run_goatools():
        with contextlib.redirect_stdout(io.StringIO()):
            dag = GODag(str(obo), optional_attrs={"relationship"}, prt=None)
            reader = GafReader(str(gaf), godag=dag)
            return reader.get_id2gos("all", propagate_counts=True, relationships={"part_of"})

    def count_differing_pairs(actual, expected):
        symbol = {id_: gene for id_, gene, _ in actual.aliases.to_numpy() if id_ in expected}
        roots = {"GO:0008150", "GO:0003674", "GO:0005575"}
        pairs = {(symbol[id_], term) for id_, terms in expected.items() for term in terms - roots}
        return len(pairs ^ {(g, term) for term, genes in actual.to_sets().items() for g in genes})

    with tempfile.TemporaryDirectory() as directory:
        gaf, obo = (
            decompress_file("gene_association.sgd", directory),
            decompress_file("gene_ontology.1_2.obo", directory),
        )
        run = partial(bcv.io.read_groups, gaf, ontology=obo)
        peer = Peer("goatools", run_goatools, difference=count_differing_pairs)
        yield Case("io.read_groups", "yeast GAF, full GO", run, [peer], interface="file")


def benchmark_gene_pca():
    adata, n_components = bcv.datasets.pbmc3k(), 20
    sc.pp.log1p(adata)

    def run_biocv():
        bcv.pp.pca(adata, n_components, axis="var")
        return adata.varm["X_pca"]

    def run_sklearn():
        profiles = stats.zscore(adata.to_df().to_numpy(dtype=float), ddof=1).T
        return PCA(n_components, svd_solver="arpack").fit_transform(profiles)

    peers = [Peer("zscore, sklearn PCA", run_sklearn)]
    yield Case("pp.pca", "pbmc3k genes", run_biocv, peers, interface="AnnData")


JOBS = [
    benchmark_expression_tables,
    benchmark_h5ad,
    benchmark_labels,
    benchmark_gene_ontology,
    benchmark_gene_pca,
]
