"""Technical causes: planted clusters that are found, and published classes that are blamed.

python -m benchmarks.verdicts.causes [--scrublet] [--validate]

Each data set gets 150 planted cells of one kind at a time, and has no QC column. The clusters are
the authors' classes and the planted cells; with `--validate` they are those of `tl.validate`.
"""

import sys
import time

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse

import biocv as bcv
from benchmarks.harness import get_data_path
from biocv.core import ExpressionMatrix
from biocv.diagnostics import CauseFinder

# The constants were set on the first group, and revised once after a run on the second.
STUDIES = {
    "development": [
        "baron_mouse1",
        "cbmc_citeseq",
        "haber_intestine",
        "kang_pbmc",
        "moncada_pdac",
        "pbmc4k",
        "traj_paul15",
        "doublets_hashing_lines",
        "mix5_celseq2",
        "rnamix_celseq2",
        "chen_cortex_rna",
    ],
    "evaluation": [
        "mca_bladder",
        "zeisel_3types",
        "kozareva_cerebellum",
        "traj_pancreas_endocrine",
        "traj_packer_neurons",
        "visium_dlpfc_151510",
        "goolam",
        "pbmc3k",
    ],
}
N_PLANTED = 150
MIN_CLASS_SIZE = 20
N_REPEATS = 3
COUNT_CAUSES = ("doublets", "ambient", "low quality", "depth")


def load_counts(name):
    """Return the counts, gene names and published classes of a data set."""
    if name == "pbmc3k":
        adata = bcv.datasets.pbmc3k()
        labels = adata.obs["classified"]
    else:
        adata = ad.read_h5ad(get_data_path(f"labelled/{name}.h5ad"))
        labels = adata.obs["label"]
    return sparse.csr_array(adata.X, dtype=np.float32), adata.var_names, labels.to_numpy(str)


def thin_counts(X, fraction, rng):
    X = X.copy()
    X.data = rng.binomial(X.data.astype(int), fraction).astype(np.float32)
    return X


def draw_classes(labels, rng):
    """Yield `N_PLANTED` rows of each class of 50 or more, from at most half of its cells."""
    sizes = pd.Series(labels).value_counts().drop("doublet", errors="ignore")
    for name in rng.permutation(sizes.index[: max(2, (sizes >= 50).sum())]):
        rows = rng.permutation(np.flatnonzero(labels == name))
        yield rng.permutation(np.resize(rows[: len(rows) // 2], N_PLANTED))


def plant_doublets(X, labels, rng):
    """Add up cells of two random classes, and keep 80% or all of the counts."""
    first, second, *_ = draw_classes(labels, rng)
    return thin_counts(X[first] + X[second], rng.choice([0.8, 1]), rng), np.r_[first, second]


def plant_ambient(X, labels, rng):
    """Draw 10 to 30% of the median depth from a pool to which classes contribute unevenly."""
    codes = pd.factorize(labels)[0]
    pool = rng.lognormal(0, 0.5, codes.max() + 1)[codes] @ X
    depth = np.median(X.sum(axis=1)) * rng.uniform(0.1, 0.3) * rng.lognormal(0, 0.3, (N_PLANTED, 1))
    return sparse.csr_array(rng.poisson(depth * pool / pool.sum()).astype(np.float32)), []


def plant_low_quality(X, labels, rng):
    """Keep 10 to 30% of the counts of cells from one class, or from all."""
    rows = np.resize(rng.permutation(len(labels))[: len(labels) // 4], N_PLANTED)
    if rng.random() < 0.5:
        rows = next(draw_classes(labels, rng))
    return thin_counts(X[rows], rng.uniform(0.1, 0.3), rng), rows


PLANTERS = {"doublets": plant_doublets, "ambient": plant_ambient, "low quality": plant_low_quality}


def plant_cells(X, labels, kind, rng):
    """Append the class "planted", and remove the cells that it was made from."""
    planted, used_rows = PLANTERS[kind](X, labels, rng)
    rows = np.setdiff1d(np.arange(len(labels)), used_rows)
    return sparse.vstack([X[rows], planted], "csr"), np.r_[labels[rows], ["planted"] * N_PLANTED]


def diagnose_classes(X, genes, labels):
    """Return the cause of each class, or None."""
    codes, names = pd.factorize(labels)
    clusters = dict(zip(names, np.eye(len(names), dtype=bool), strict=True))
    finder = CauseFinder.from_leaves(codes, clusters, ExpressionMatrix(X, genes))
    diagnoses = {name: finder.diagnose(leaves) for name, leaves in clusters.items()}
    return pd.Series({name: found and found.cause for name, found in diagnoses.items()})


def score_with_scrublet(X, labels):
    """Return Scrublet's mean score of each class."""
    adata = ad.AnnData(sparse.csr_matrix(X))
    sc.pp.scrublet(adata, threshold=0.25, use_approx_neighbors=False)
    return adata.obs["doublet_score"].groupby(labels).mean()


def validate_planted(X, genes, labels):
    """Return the cause of the node of `tl.validate` that best matches the planted cells."""
    adata = ad.AnnData(sparse.csr_matrix(X), var=pd.DataFrame(index=genes))
    bcv.pp.prepare(adata, axis="obs")
    is_planted = pd.Series(labels == "planted", [str(row) for row in range(len(labels))])
    result = bcv.tl.validate(adata, markers=False, n_jobs=1)
    hierarchy = result.hierarchy
    planted_counts = pd.Series(0, hierarchy.index)
    for node, count in is_planted.groupby(result.objects["fine"]).sum().items():
        while pd.notna(node):
            planted_counts[node] += count
            node = hierarchy.loc[node, "parent"]
    jaccard = planted_counts / (hierarchy["size"] + N_PLANTED - planted_counts)
    return hierarchy.loc[jaccard.idxmax(), "cause"] if jaccard.max() >= 0.5 else "no cluster"


def evaluate_study(name, options):
    """Yield a record for each published class, and for each planted cluster."""
    X, genes, labels = load_counts(name)
    rng = np.random.default_rng(0)
    for kind in ["published", *list(PLANTERS) * (1 if options else N_REPEATS)]:
        counts, classes = (X, labels) if kind == "published" else plant_cells(X, labels, kind, rng)
        start = time.process_time()
        table = diagnose_classes(counts, genes, classes).to_frame("cause")
        table["seconds"] = time.process_time() - start
        if "--scrublet" in options and kind in ("published", "doublets"):
            start = time.process_time()
            table["scrublet"] = score_with_scrublet(counts, classes)
            table["scrublet_seconds"] = time.process_time() - start
        if "--validate" in options and kind != "published":
            table["cause"] = validate_planted(counts, genes, classes)
        sizes = pd.Series(classes).value_counts()
        names = sizes.index[sizes >= MIN_CLASS_SIZE] if kind == "published" else ["planted"]
        for label, row in table.loc[names].iterrows():
            row_kind = "hashtag doublets" if label == "doublet" else kind
            yield {"study": name, "kind": row_kind, "class": label, **row}


def main(*options):
    table = pd.DataFrame(
        {"studies": group, **record}
        for group, names in STUDIES.items()
        for name in names
        for record in evaluate_study(name, options)
    )
    table = table[table["cause"] != "no cluster"]
    table["technical"] = table["cause"].isin(COUNT_CAUSES)
    table["same cause"] = table["cause"] == table["kind"].str.removeprefix("hashtag ")
    columns = ["technical", "same cause"]
    if "scrublet" in table:
        # With hindsight: the lowest threshold that blames at most 5% of the published classes.
        threshold = table.loc[table["kind"] == "published", "scrublet"].quantile(0.95)
        columns.append(f"Scrublet > {threshold:.2f}")
        table[columns[-1]] = table["scrublet"] > threshold
        timed = table.dropna(subset="scrublet").drop_duplicates(["study", "kind"])
        print(timed[["seconds", "scrublet_seconds"]].sum().round(1).to_string(), end="\n\n")
    groups = table.groupby(["studies", "kind"])
    print(groups[columns].sum().assign(n=groups.size()).to_string(), end="\n\n")
    errors = table[table["technical"] == (table["kind"] == "published")]
    print(errors[["study", "kind", "class", "cause"]].to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
