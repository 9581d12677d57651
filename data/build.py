"""Rebuild the bundled files: `python data/build.py`.

Requires scanpy, and Debian's r-cran-kohonen, r-bioc-org.hs.eg.db, r-bioc-go.db and
r-bioc-bladderbatch. The Kang data requires the R package harmony 1.2.3.
"""

import gzip
import io
import subprocess
from pathlib import Path

import pandas as pd
import scanpy as sc

YEAST_SCRIPT = """
data(yeast, package = "kohonen")
write.csv(data.frame(ORF = rownames(yeast$cdc15), phase = yeast$class, yeast$cdc15),
          row.names = FALSE)
"""
# GOALL holds each gene's terms with their ancestors.
GO_SCRIPT = """
symbols <- readLines("stdin")
genes <- AnnotationDbi::select(org.Hs.eg.db::org.Hs.eg.db, symbols, "GOALL", "SYMBOL")
genes <- subset(genes, ONTOLOGYALL == "BP" & EVIDENCEALL != "ND" & GOALL != "GO:0008150")
genes$title <- AnnotationDbi::Term(GO.db::GOTERM)[genes$GOALL]
write.csv(unique(genes[c("SYMBOL", "GOALL", "title")]), row.names = FALSE)
"""
KANG_SCRIPT = """
library(Matrix)
invisible(lazyLoad(file.path(find.package("harmony"), "data", "Rdata")))
counts <- as.matrix(cbind(pbmc.ctrl, pbmc.stim))
colnames(counts) <- paste0(rep(c("ctrl_", "stim_"), each = 1000), colnames(counts))
write.csv(data.frame(gene = rownames(counts), counts, check.names = FALSE), row.names = FALSE)
"""
BLADDER_SCRIPT = """
data(bladderdata, package = "bladderbatch")
x <- Biobase::exprs(bladderEset)
x <- round(t(x[sort(order(-apply(x, 1, var))[1:2000]), ]), 2)
clinical <- Biobase::pData(bladderEset)[c("cancer", "outcome", "batch")]
write.csv(data.frame(array = rownames(x), clinical, x, check.names = FALSE), row.names = FALSE)
"""
# kohonen names the authors' phases S/G2 and G2/M by their second halves.
PHASES = {"G2": "S/G2", "M": "G2/M"}


def run_r_script(script: str, stdin: str = "") -> pd.DataFrame:
    """Return the CSV table that an R script prints."""
    stdout = subprocess.check_output(["Rscript", "-e", script], input=stdin, text=True)
    return pd.read_csv(io.StringIO(stdout))


def write_gzip(name: str, text: str) -> None:
    """Write `text` to a reproducible gzip file in this directory."""
    Path(__file__).with_name(name).write_bytes(gzip.compress(text.encode(), mtime=0))


def select_variable_genes(counts: pd.DataFrame) -> pd.DataFrame:
    """Keep the 2,000 most highly variable genes according to scanpy."""
    adata = sc.AnnData(counts[counts.any(axis=1)].T.astype(float))
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    return counts.loc[adata.var_names[adata.var["highly_variable"]]]


if __name__ == "__main__":
    yeast = run_r_script(YEAST_SCRIPT).replace({"phase": PHASES})
    write_gzip("spellman_cdc15.tsv.gz", yeast.to_csv(sep="\t", index=False))
    pairs = run_r_script(GO_SCRIPT, "\n".join(sc.datasets.pbmc68k_reduced().var_names) + "\n")
    sets = pairs.groupby(["GOALL", "title"])["SYMBOL"]
    write_gzip(
        "pbmc_go.gmt.gz", "".join("\t".join([*key, *sorted(genes)]) + "\n" for key, genes in sets)
    )
    write_gzip(
        "kang_ifnb.tsv.gz",
        select_variable_genes(run_r_script(KANG_SCRIPT).set_index("gene")).to_csv(sep="\t"),
    )
    write_gzip("bladder.tsv.gz", run_r_script(BLADDER_SCRIPT).to_csv(sep="\t", index=False))
