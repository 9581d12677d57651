TYPES <- c("01", "NA", "=\u03b3\u03b4 \"T\"")
TYPE_COLUMN <- "cell type/\u00e9"

# Three types of 30 cells. Each has its own expression level for every gene.
simulate_cells <- function() {
  withr::local_seed(1)
  type <- rep(1:3, 30)
  counts <- matrix(stats::rpois(60 * 90, matrix(stats::rexp(180, 0.3), 60)[, type]), 60)
  cells <- c("cell one", "\u7ec6\u80de", "it's, \"3\"", "NA", "-5", "=6", paste0("c", 7:90))
  dimnames(counts) <- list(paste0("g", 1:60), cells)
  pca <- stats::prcomp(t(log1p(counts)), rank. = 6)$x
  colnames(pca) <- paste0("PC_", 1:6)
  metadata <- data.frame(factor(TYPES[type], TYPES), row.names = cells)
  names(metadata) <- TYPE_COLUMN
  list(counts = counts, pca = pca, metadata = metadata)
}

build_seurat <- function(cells) {
  x <- SeuratObject::CreateSeuratObject(Matrix::Matrix(cells$counts, sparse = TRUE))
  x@meta.data[[TYPE_COLUMN]] <- cells$metadata[[1]]
  x[["pca"]] <- SeuratObject::CreateDimReducObject(cells$pca, key = "PC_", assay = "RNA")
  x
}

skip_without_command <- function() {
  skip_if(is.null(find_command(required = FALSE)) && !nzchar(Sys.getenv("CI")), "no biocv command")
}

expect_same_partition <- function(actual, expected) {
  expect_identical(match(actual, actual), match(expected, expected))
}

compute_silhouette <- function(labels, coordinates) {
  unname(cluster::silhouette(as.integer(labels), stats::dist(coordinates))[, "sil_width"])
}

# Replace the command by a shell script.
local_command <- function(lines, frame = parent.frame()) {
  skip_on_os("windows")
  path <- withr::local_tempfile(lines = c("#!/bin/sh", lines), .local_envir = frame)
  Sys.chmod(path, "755")
  withr::local_options(biocv.command = path, .local_envir = frame)
}
