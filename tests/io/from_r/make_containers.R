# Writes containers of simulated counts, and beside each what R's own accessors return for it.
# Run `Rscript make_containers.R` here once with each of Seurat 3, 4 and 5 (conda-forge's r-seurat).
# With SingleCellExperiment installed, it also writes that container.
suppressPackageStartupMessages(library(Seurat))
set.seed(1)
version <- packageVersion("Seurat")$major

type <- rep(1:3, 20)
rates <- matrix(rexp(180, 0.7), 60)[, type]
counts <- as(matrix(rpois(3600, rates), 60), "CsparseMatrix")
dimnames(counts) <- list(
  c("NA", "01", "\u03b3-globin", paste0("g", 4:60)),
  c("cell one", "\u7ec6\u80de", "it's \"3\"", paste0("c", 4:60))
)
metadata <- data.frame(
  type = factor(c("T", "NA", "\u03b3\u03b4")[type], c("T", "unused", "\u03b3\u03b4", "NA")),
  stage = ordered(c(NA, rep(c("late", "early"), length.out = 59)), c("late", "early")),
  sample = rep(c("b", "a", "a", "b"), 15),
  note = c(NA, "NA", rep("x y", 58)),
  visits = c(NA, 2:60),
  is_sorted = c(NA, type[-1] == 1),
  score = c(NA, 2:60 / 8),
  row.names = colnames(counts),
  stringsAsFactors = FALSE
)

write_fixture <- function(name, object, matrices, table) {
  saveRDS(object, paste0(name, ".rds"), compress = "xz")
  expected <- list(
    cells = colnames(object),
    genes = rownames(object),
    matrices = lapply(matrices, function(values) unname(as.matrix(values))),
    columns = as.list(table),
    ordered = I(names(Filter(is.ordered, table))),
    levels = lapply(Filter(is.factor, table), function(column) I(levels(column)))
  )
  connection <- xzfile(paste0(name, ".json.xz"), "wb")
  writeLines(jsonlite::toJSON(expected, digits = NA, na = "null"), connection, useBytes = TRUE)
  close(connection)
}

write_seurat <- function(name, object, joined = object) {
  matrices <- list(
    counts = Matrix::t(GetAssayData(joined[["RNA"]], "counts")[rownames(object), colnames(object)]),
    X = Matrix::t(GetAssayData(joined[["RNA"]], "data")[rownames(object), colnames(object)]),
    X_pca = Embeddings(object, "pca"),
    RNA_snn = object[["RNA_snn"]]
  )
  write_fixture(name, object, matrices, object[[]])
}

run_workflow <- function(object, dims) {
  object <- NormalizeData(object, verbose = FALSE)
  VariableFeatures(object) <- rownames(object)[1:20]
  object <- ScaleData(object, verbose = FALSE)
  object <- RunPCA(object, npcs = 6, approx = FALSE, verbose = FALSE)
  object <- FindNeighbors(object, dims = dims, k.param = 10, verbose = FALSE)
  FindClusters(object, verbose = FALSE)
}

seurat <- CreateSeuratObject(counts, meta.data = metadata)

processed <- run_workflow(seurat, 1:4)
processed[["ADT"]] <- CreateAssayObject(counts[4:6, ])
processed@misc <- list(bytes = as.raw(1:3), callback = compiler::cmpfun(function(x) stop(x)))
write_seurat(paste0("seurat_v", version), processed)

if (version == 4) {
  saveRDS(seurat, "seurat_counts.rds", compress = "xz")
  integrated <- seurat
  integrated[["integrated"]] <- CreateAssayObject(data = log1p(counts[1:20, ]))
  DefaultAssay(integrated) <- "integrated"
  integrated <- ScaleData(integrated, features = rownames(integrated), verbose = FALSE)
  integrated <- RunPCA(integrated, features = rownames(integrated), npcs = 6, approx = FALSE, verbose = FALSE)
  integrated <- FindNeighbors(integrated, dims = 1:3, k.param = 10, verbose = FALSE)
  saveRDS(integrated, "seurat_integrated.rds", compress = "xz")
  DefaultAssay(integrated) <- "RNA"
  integrated <- integrated[, 1:45]
  integrated@graphs <- list()
  saveRDS(integrated, "seurat_subset.rds", compress = "xz")
}

if (version == 5) {
  # Interleaved cells, and genes that one sample lacks.
  is_first <- metadata$sample == "a"
  layers <- list(a = counts[-(21:23), is_first], b = counts[, !is_first])
  split <- CreateSeuratObject(layers, meta.data = metadata)
  split <- run_workflow(split, 2:5)
  write_seurat("seurat_split", split, JoinLayers(split))
  interleaved <- seurat
  interleaved[["RNA"]] <- base::split(interleaved[["RNA"]], interleaved$sample)
  interleaved <- run_workflow(interleaved, 1:4)
  write_seurat("seurat_interleaved", interleaved, JoinLayers(interleaved))
  seurat[["sketch"]] <- CreateAssay5Object(counts[, 11:40])
  DefaultAssay(seurat) <- "sketch"
  saveRDS(seurat, "seurat_sketch.rds", compress = "xz")
}

if (requireNamespace("SingleCellExperiment", quietly = TRUE)) {
  suppressPackageStartupMessages(library(SingleCellExperiment))
  experiment <- SingleCellExperiment(
    list(counts = counts, logcounts = as.matrix(log2(counts + 1)), other = counts),
    colData = metadata,
    rowData = data.frame(symbol = toupper(rownames(counts))),
    reducedDims = list(PCA = Embeddings(processed, "pca"))
  )
  graph <- as(processed[["RNA_snn"]], "dgCMatrix")
  dimnames(graph) <- list(NULL, NULL)
  colPair(experiment, "snn") <- graph
  altExp(experiment, "spikes") <- SummarizedExperiment(list(counts = counts[1:2, ]))
  experiment$run <- Rle(c("first", "second"), c(40, 20))
  matrices <- list(
    counts = Matrix::t(counts(experiment)),
    X = t(logcounts(experiment)),
    X_pca = reducedDim(experiment, "PCA"),
    snn = colPair(experiment, "snn", asSparse = TRUE)
  )
  write_fixture("sce_full", experiment, matrices, as.data.frame(colData(experiment)))
  delayed <- SingleCellExperiment(list(counts = DelayedArray::DelayedArray(counts)))
  saveRDS(delayed, "sce_delayed.rds", compress = "xz")
}
