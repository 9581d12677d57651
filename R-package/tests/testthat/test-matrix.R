test_that("counts are clustered, and a cell without counts has no label", {
  skip_without_command()
  cells <- simulate_cells()
  cells$counts[, 8] <- 0L
  x <- validate_clusters(
    cells$counts,
    reference = TYPE_COLUMN, metadata = cells$metadata[90:1, , drop = FALSE], resolutions = 0.5, quiet = TRUE
  )
  expect_identical(rownames(x), colnames(cells$counts))
  expect_identical(which(is.na(x$biocv)), 8L)
  expect_identical(get_clusters(x)$name[x$biocv[-8]], as.character(cells$metadata[-8, 1]))
})

test_that("invalid input is refused", {
  expect_error(validate_clusters(list(1)), "class list; expected a Seurat object")
  expect_error(validate_clusters(matrix("a")), "expected numbers")
  expect_error(validate_clusters(diag(3), metadata = data.frame(a = 1:2)), "each of the 3 columns")
  expect_error(validate_clusters(diag(3), reduction = "pca"), "does not apply to a matrix")
})
