skip_if_not_installed("SeuratObject")
skip_without_command()

cells <- simulate_cells()
input <- build_seurat(cells)
pbmc <- input
printed <- capture.output(pbmc <- validate_clusters(pbmc, resolutions = c(0.5, 1)))

test_that("the clusters are the simulated types", {
  expect_same_partition(pbmc$biocv, cells$metadata[[1]])
  expect_identical(get_clusters(pbmc)$cluster, levels(pbmc$biocv))
  expect_identical(get_clusters(pbmc)$size, rep(30L, 3))
  expect_identical(get_clusters(pbmc)$trusted, rep(TRUE, 3))
  expect_setequal(get_boundaries(pbmc)$grade, "distinct")
  expect_setequal(get_markers(pbmc)$cluster, levels(pbmc$biocv))
  expect_identical(get_hierarchy(pbmc)["root", "size"], 90L)
})

test_that("only the factor columns and the result are added", {
  columns <- c("biocv", "biocv_population", "biocv_fine")
  expect_true(all(vapply(pbmc@meta.data[columns], is.factor, NA)))
  for (name in columns) pbmc@meta.data[[name]] <- NULL
  pbmc@misc <- pbmc@misc[names(pbmc@misc) != "biocv"]
  expect_length(pbmc@misc, 0)
  pbmc@misc <- input@misc
  expect_identical(pbmc, input)
})

test_that("the silhouette widths equal those of cluster::silhouette", {
  expect_equal(get_labels(pbmc)$silhouette, compute_silhouette(pbmc$biocv, cells$pca), tolerance = 1e-9)
})

test_that("the verdict is printed in R's syntax", {
  expect_match(printed, "pbmc$biocv", fixed = TRUE, all = FALSE)
  expect_no_match(printed, "adata|bcv\\.")
  expect_match(printed, 'find_markers(pbmc, key = "biocv")', fixed = TRUE, all = FALSE)
})

test_that("the report is written without the command", {
  withr::local_options(biocv.command = "no-such-command")
  path <- write_report(pbmc, withr::local_tempfile(fileext = ".html"))
  expect_match(readLines(path, warn = FALSE), "</html>", all = FALSE)
})

test_that("cuts of the tree are nested", {
  expect_same_partition(cut_tree(pbmc, 3)$level, pbmc$biocv)
  expect_identical(sort(as.vector(table(cut_tree(pbmc, 2)$level))), c(30L, 60L))
  expect_identical(cut_tree(pbmc, nodes = "group1")$level, cut_tree(pbmc, 2)$level)
  expect_error(cut_tree(pbmc, nodes = c("root", "0")), "expected disjoint")
  expect_error(cut_tree(pbmc, nodes = "T cells"), "expected values of")
  expect_error(cut_tree(pbmc), "exactly one")
  expect_error(cut_tree(pbmc, 99), "expected 1 to")
  expect_error(cut_tree(pbmc, 2, out = "biocv"), "Choose another `out`")
})

test_that("a result that no longer describes the object gives a warning", {
  expect_warning(get_clusters(pbmc[, 1:40]), "changed")
  expect_error(get_clusters(input), "no biocv result")
})

test_that("an earlier result is replaced only by the same call", {
  expect_null(release_result_name(pbmc, get_result(pbmc)$options)@meta.data[["biocv"]])
  expect_message(renamed <- release_result_name(pbmc, list(out = "biocv")), "biocv_1")
  expect_identical(renamed$biocv_1, pbmc$biocv)
  expect_identical(expect_silent(get_clusters(renamed, "biocv_1")), get_clusters(pbmc))
  pbmc@meta.data$biocv[1] <- NA
  expect_identical(release_result_name(pbmc, list(out = "biocv")), pbmc)
})

test_that("labels are compared with a reference", {
  table <- compare_clusters(pbmc, "biocv", TYPE_COLUMN, n_permutations = 9)
  expect_equal(table[c("mallows", "matching", "adjusted_rand"), "value"], c(0, 0, 1))
})

test_that("a follow-up repeats the commands that made its labels, unless they were edited", {
  get_tools <- function(...) vapply(plan_steps("merge", ...), `[[`, "", "tool")
  expect_identical(get_tools(cut_tree(pbmc, 2), list(key = "level")), c("validate", "cut-tree", "merge"))
  expect_identical(get_tools(pbmc, list(key = TYPE_COLUMN)), "merge")
  pbmc@meta.data$biocv[1] <- NA
  expect_message(expect_identical(get_tools(pbmc, list(key = "biocv")), "merge"), "have changed")
})

test_that("an invalid selection is refused", {
  expect_error(validate_clusters(input, reduction = "umap"), 'expected one of: "pca"')
  expect_error(validate_clusters(input, reduction = "pca", dims = 1:7), "from 1 to 6")
  expect_error(validate_clusters(input, dims = 1:2), "requires `reduction`")
})
