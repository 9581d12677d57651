# Recomputes the indices of a biocv validation from validation.rds, and compares them with biocv's.
# Run `Rscript recompute.R`, or source() it with its directory as the working directory.
# It needs only the package cluster, which comes with R.

# <definitions>

# Convert a data frame of coordinates to a matrix, or a list of data types to a list of matrices.
as_matrices <- function(data) if (is.data.frame(data)) as.matrix(data) else lapply(data, as_matrices)

compute_within_ss <- function(x, labels) sum((x - (rowsum(x, labels) / tabulate(labels))[labels, ])^2)

compute_calinski_harabasz <- function(x, labels) {
  k <- max(labels)
  within <- compute_within_ss(x, labels)
  (sum(scale(x, scale = FALSE)^2) - within) / (k - 1) / (within / (nrow(x) - k))
}

compute_silhouette <- function(d, labels) {
  if (anyNA(labels)) d <- stats::as.dist(as.matrix(d)[!is.na(labels), !is.na(labels)])
  mean(cluster::silhouette(as.integer(factor(labels[!is.na(labels)])), d)[, "sil_width"])
}

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
directory <- if (sys.nframe() == 0 && length(script)) dirname(gsub("~+~", " ", script, fixed = TRUE)) else "."
validation <- readRDS(file.path(directory, "validation.rds"))
coordinates <- as_matrices(validation$data)

# If the distance matrix would not fit in R's memory, R and biocv score the same subsample.
is_subsampled <- !is.null(validation$subsample)
rows <- if (is_subsampled) validation$subsample$row else seq_len(nrow(validation$labels))
x <- if (is_subsampled) as_matrices(validation$subsample_data) else coordinates
delayedAssign("d", `<distance>`)

recompute_index <- function(candidate, index) {
  labels <- as.integer(droplevels(validation$labels[[candidate]]))
  labelled <- !is.na(labels)
  switch(index,
    n_clusters = max(labels[labelled]),
    silhouette = ,
    silhouette_of_subsample = compute_silhouette(d, labels[rows]),
    within_ss = compute_within_ss(coordinates[labelled, , drop = FALSE], labels[labelled]),
    calinski_harabasz =
      compute_calinski_harabasz(coordinates[labelled, , drop = FALSE], labels[labelled]),
    davies_bouldin = davies_bouldin(coordinates[labelled, , drop = FALSE], labels[labelled])
  )
}

checks <- validation$checks
checks$r <- unname(mapply(recompute_index, checks$candidate, checks$index))
checks$agrees <- checks$r == checks$biocv | abs(checks$r - checks$biocv) <= checks$tolerance
print(checks, digits = 10, row.names = FALSE)
if (any(!checks$agrees, na.rm = TRUE)) stop("R and biocv disagree.")
cat(sum(checks$agrees, na.rm = TRUE), "of", nrow(checks), "values agree.\n")
