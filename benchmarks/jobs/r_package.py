"""Reading a Seurat object, and validating it from R. Needs SeuratObject and processx.

A ratio of 0.5 is twice the time of `readRDS`, and 0.77 is 1.3 times that of the shell.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import biocv as bcv
import r_bridge
from benchmarks.harness import Case, Peer, TimedResult

CELL_COUNT = 50_000
DATA = f"Seurat, {CELL_COUNT:,} x 2,000"
COMMAND = str(Path(sys.executable).with_name("biocv"))
PACKAGE_DIRECTORY = Path(__file__).parents[2] / "R-package"

# Twelve simulated types, with counts, normalised values, a PCA and two columns of strings.
WRITE_SEURAT = """function(path, n) {
  set.seed(1)
  type <- sample(12, n, TRUE)
  rates <- rexp(2000, 5) * matrix(exp(rnorm(2000 * 12, sd = 0.6)), 2000)
  blocks <- lapply(split(type, ceiling(seq_len(n) / 5000)), function(types) {
    Matrix::Matrix(rpois(2000 * length(types), rates[, types]), 2000, sparse = TRUE)
  })
  counts <- do.call(cbind, blocks)
  dimnames(counts) <- list(paste0("gene", 1:2000), sprintf("cell%012d", seq_len(n)))
  data <- counts
  data@x <- log1p(500 * data@x / rep(Matrix::colSums(counts), diff(counts@p)))
  rotation <- prcomp(t(as.matrix(data[, 1:600])), rank. = 30)$rotation
  pca <- scale(as.matrix(Matrix::crossprod(data, rotation)), scale = FALSE)
  colnames(pca) <- paste0("PC_", 1:30)
  x <- SeuratObject::CreateSeuratObject(counts)
  x <- SeuratObject::SetAssayData(x, "data", data, assay = "RNA")
  x[["pca"]] <- SeuratObject::CreateDimReducObject(pca, key = "PC_", assay = "RNA")
  x$type <- paste("type", type)
  x$donor <- paste("donor", seq_len(n) %% 4)
  saveRDS(x, path)
}"""
READ_RDS = """function(path) {
  seconds <- system.time(x <- readRDS(path))[[3]]
  list(sum(SeuratObject::GetAssayData(x)), seconds)
}"""
VALIDATE = """function(path, package_directory, command) {
  for (file in dir(file.path(package_directory, "R"), full.names = TRUE)) source(file)
  options(biocv.command = command)
  loadNamespace("SeuratObject")
  x <- readRDS(path)
  seconds <- system.time(x <- validate_clusters(x, quiet = TRUE))[[3]]
  list(as.character(x$biocv), seconds)
}"""


def time_in_r(source, *arguments):
    value, seconds = r_bridge.run(source, *map(str, arguments))
    return TimedResult(value, seconds.item())


def validate_from_shell(path):
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(
            [COMMAND, "validate", path, "-o", directory], check=True, capture_output=True
        )
        return pd.read_csv(Path(directory, "labels.csv"), dtype=str)["biocv"].to_numpy()


def benchmark_seurat():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "seurat.rds")
        r_bridge.run(WRITE_SEURAT, str(path), CELL_COUNT)
        yield Case(
            "io.read_expression",
            DATA,
            lambda: bcv.io.read_expression(path).X.sum(),
            [Peer("readRDS in R", lambda: time_in_r(READ_RDS, path))],
            0.5,
            "file",
        )
        shell = Peer(
            "biocv validate",
            lambda: validate_from_shell(path),
            difference=lambda actual, expected: float(np.mean(actual != expected)),
        )
        yield Case(
            "validate_clusters in R",
            DATA,
            lambda: time_in_r(VALIDATE, path, PACKAGE_DIRECTORY, COMMAND),
            [shell],
            1 / 1.3,
            "file",
        )


JOBS = [benchmark_seurat]
