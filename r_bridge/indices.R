# Indices and distances that R's packages lack, implemented from their definitions.

# 1 - cosine, over the features that are observed in both rows.
cosine_dist <- function(x) {
  observed <- !is.na(x)
  x[!observed] <- 0
  squares <- tcrossprod(x^2, observed)
  stats::as.dist(1 - tcrossprod(x) / sqrt(squares * t(squares)))
}

# Davies and Bouldin (1979), with the mean distance to the centroid as dispersion.
davies_bouldin <- function(x, labels) {
  centres <- rowsum(x, labels) / tabulate(labels)
  dispersion <- c(tapply(sqrt(rowSums((x - centres[labels, , drop = FALSE])^2)), labels, mean))
  ratio <- outer(dispersion, dispersion, "+") / as.matrix(stats::dist(centres))
  diag(ratio) <- 0
  mean(apply(ratio, 1, max))
}
