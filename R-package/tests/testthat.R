library(testthat)
library(biocv)

test_check("biocv")
