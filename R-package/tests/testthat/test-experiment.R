test_that("given labels are evaluated in the given dimensions, and stay text", {
  skip_if_not_installed("SingleCellExperiment")
  skip_without_command()
  cells <- simulate_cells()
  input <- SingleCellExperiment::SingleCellExperiment(list(counts = cells$counts), reducedDims = list(PCA = cells$pca))
  input[[TYPE_COLUMN]] <- cells$metadata[[1]]
  x <- validate_clusters(input, keys = TYPE_COLUMN, reduction = "PCA", dims = c(1, 2, 4), quiet = TRUE)

  expect_identical(x$biocv, cells$metadata[[1]])
  expect_equal(get_labels(x)$silhouette, compute_silhouette(x$biocv, cells$pca[, c(1, 2, 4)]), tolerance = 1e-9)
  merged <- merge_clusters(x, groups = list(TYPES[2:3]))$merged
  expect_same_partition(merged, cells$metadata[[1]] == TYPES[1])

  x$biocv <- x$biocv_population <- x$biocv_fine <- NULL
  S4Vectors::metadata(x) <- list()
  expect_identical(x, input)
})
