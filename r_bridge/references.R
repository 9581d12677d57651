# Helper functions of the reference calls. Their names appear in a cross-check's `call` column.

# The L1 distance between each column of one membership matrix and each column of another.
pairing_costs <- function(a, b) {
  costs <- apply(b, 2, function(column) colSums(abs(a - column)))
  matrix(costs, ncol(a), ncol(b))
}

# The minimum cost of a one-to-one matching of every cluster of the smaller side.
least_matching <- function(costs) {
  if (nrow(costs) > ncol(costs)) costs <- t(costs)
  sum(costs[cbind(seq_len(nrow(costs)), clue::solve_LSAP(costs))])
}

# Where biocv's neighbour cluster, `claimed`, is as near as R's within `tolerance`, return biocv's.
settle_ties <- function(neighbors, claimed, d, labels, tolerance) {
  n <- length(labels)
  compute_mean_distance <- function(i, cluster) {
    low <- pmin(i, which(labels == cluster))
    high <- pmax(i, which(labels == cluster))
    mean(d[(low - 1) * (n - low / 2) + high - low])
  }
  for (i in which(neighbors != claimed & claimed != labels & claimed %in% labels)) {
    min_distance <- compute_mean_distance(i, neighbors[i])
    is_tied <- compute_mean_distance(i, claimed[i]) <= min_distance * (1 + tolerance)
    if (is_tied) neighbors[i] <- claimed[i]
  }
  neighbors
}

# Sort the non-empty columns of a membership matrix, so that cluster numbers do not affect it.
sort_memberships <- function(memberships) {
  columns <- t(unclass(memberships))
  columns <- columns[rowSums(columns) > 0, , drop = FALSE]
  t(columns[do.call(order, unname(as.data.frame(round(columns, 9)))), , drop = FALSE])
}

# Return the consensus, or stop if it changes when clusters are renumbered: it then depends on
# tied matchings, and several results are correct.
unless_tied <- function(partitions, consensus) {
  expected <- sort_memberships(consensus(partitions))
  for (trial in 1:10) {
    renumbered <- lapply(partitions, function(labels) sample.int(max(labels))[labels])
    actual <- sort_memberships(consensus(renumbered))
    if (!isTRUE(all.equal(expected, actual, check.attributes = FALSE))) {
      stop("two matchings tie, so R's own answer changes with the numbering of the clusters")
    }
  }
  expected
}
