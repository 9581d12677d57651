test_that("advice is printed as R code, in which labels stay text", {
  advice <- list(
    list(text = "Use adata.obs['my labels'].", calls = list(
      list(tool = "boundary", arguments = list(key = "biocv", a = "it's", b = "\"01\"", axis = "var")),
      list(tool = "revalidate", arguments = list(key = "biocv", integrate = TRUE, out = "next"))
    )),
    list(text = "Go on.", calls = list(), python = "result.best_clusters.query('trusted')")
  )
  verdict <- list(labels_column = "biocv_1", verdict = list(Next = "Python"), advice = advice)
  result <- structure(list(verdict = verdict, original_name = "biocv"), class = "biocv_result")
  expect_identical(trimws(capture.output(print(result, variable = "pbmc"))), c(
    "Next",
    "Use pbmc$`my labels`.",
    'test_boundary(pbmc, key = "biocv_1", a = "it\'s", b = "\\"01\\"")',
    'pbmc <- revalidate_clusters(pbmc, key = "biocv_1", integrate = TRUE, out = "next")',
    "Go on.",
    'subset(get_clusters(pbmc, out = "biocv_1"), trusted)'
  ))
})
