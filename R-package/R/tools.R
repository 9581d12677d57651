#' Compare labels with a reference
#'
#' Computes the Mallows and matching distances, the adjusted Rand index and other measures, each
#' with a permutation test.
#'
#' @inheritParams validate_clusters
#' @param key The metadata column with the labels, or several.
#' @param reference A metadata column, or a file of gene sets.
#' @param ... Further flags of `biocv compare`, such as `weights = "size"`.
#' @return A data frame with a row for each measure.
#' @examplesIf !is.null(find_command(required = FALSE)) && requireNamespace("SeuratObject")
#' \donttest{
#' compare_clusters(SeuratObject::pbmc_small, "RNA_snn_res.1", "letter.idents")
#' }
#' @export
compare_clusters <- function(x, key, reference, ..., metadata = NULL, axis = NULL) {
  options <- list(key = key, reference = reference, ...)
  table <- run_tool("compare", as_container(x, metadata, axis), options, function(directory) {
    read_table(directory, "compare.csv")
  })
  if (length(key) == 1) rownames(table) <- table[[1]]
  table
}

#' Find marker genes, or test two clusters
#'
#' `find_markers()` lists the marker genes of any labels. `test_boundary()` tests whether two
#' clusters differ.
#'
#' @inheritParams validate_clusters
#' @param key The metadata column with the labels.
#' @param a,b The labels of the two clusters.
#' @param ... Further flags of `biocv markers` or `biocv boundary`, or `assay`. `test_boundary()`
#'   also takes `reduction`, `dims` and `graph`.
#' @return `find_markers()`: a data frame with a row for each marker. `test_boundary()`: a list of
#'   two data frames, `boundary` with the `grade` and the p-values, and `markers`.
#' @examplesIf !is.null(find_command(required = FALSE)) && requireNamespace("SeuratObject")
#' \donttest{
#' head(find_markers(SeuratObject::pbmc_small, "RNA_snn_res.1"))
#' test_boundary(SeuratObject::pbmc_small, "RNA_snn_res.1", "0", "2")$boundary
#' }
#' @export
find_markers <- function(x, key = "biocv", ...) {
  run_tool("markers", as_container(x), list(key = key, ...), function(directory) {
    read_table(directory, "markers.csv")
  })
}

#' @rdname find_markers
#' @export
test_boundary <- function(x, key, a, b, ...) {
  options <- list(key = key, a = paste(a, collapse = ","), b = paste(b, collapse = ","), ...)
  run_tool("boundary", as_container(x), options, function(directory) {
    lapply(c(boundary = "boundary.csv", markers = "boundary_markers.csv"), read_table, directory = directory)
  })
}

#' Merge clusters, split one, or cut the hierarchy at another level
#'
#' Each function adds one factor column. It does not replace a column that has other labels.
#'
#' @inheritParams validate_clusters
#' @param key The metadata column with the labels. For `cut_tree()`, the name of the result.
#' @param groups A list with a vector of labels for each merge. By default, the clusters whose
#'   boundaries are unsupported.
#' @param cluster The label of the cluster to split, if its parts are supported.
#' @param n_clusters The number of clusters. Their labels are nodes of [get_hierarchy()].
#' @param nodes Instead of `n_clusters`, the nodes that each become a cluster, as the report lists
#'   them for a cut. The other cells keep their recommended cluster, or the rest of it.
#' @param ... Further flags of `biocv merge` or `biocv subcluster`, or `assay`. `split_cluster()`
#'   also takes `reduction` and `dims`.
#' @param out The name of the new column.
#' @return `x` with the new column.
#' @examplesIf !is.null(find_command(required = FALSE)) && requireNamespace("SeuratObject")
#' \donttest{
#' x <- merge_clusters(SeuratObject::pbmc_small, "RNA_snn_res.1", list(c("0", "2")))
#' table(x$merged)
#' x <- cut_tree(validate_clusters(x, quiet = TRUE), n_clusters = 2)
#' table(x$level)
#' }
#' @export
merge_clusters <- function(x, key = "biocv", groups = NULL, ..., out = "merged") {
  if (!is.null(groups)) groups <- vapply(if (is.list(groups)) groups else list(groups), paste, "", collapse = ",")
  relabel_clusters("merge", as_container(x), list(key = key, groups = groups, ...), out)
}

#' @rdname merge_clusters
#' @export
split_cluster <- function(x, key, cluster, ..., out = "subclustered") {
  relabel_clusters("subcluster", as_container(x), list(key = key, cluster = cluster, ...), out)
}

#' @rdname merge_clusters
#' @export
cut_tree <- function(x, n_clusters = NULL, key = NULL, out = "level", nodes = NULL) {
  if (is.null(n_clusters) == is.null(nodes)) raise_error("Give exactly one of `n_clusters` and `nodes`.")
  result <- get_result(x, key)
  hierarchy <- result$hierarchy # lists parents first
  parents <- match(hierarchy$parent, hierarchy$node)
  is_split <- if (is.null(nodes)) select_first_splits(hierarchy, n_clusters) else select_splits_above(hierarchy, parents, nodes)
  ancestors <- hierarchy$node
  for (row in which(!is_split[parents])) ancestors[row] <- ancestors[parents[row]]
  leaves <- result$labels[[paste0(result$verdict$labels_column, "_fine")]]
  labels <- as.character(leaves)[match(get_observation_names(x), rownames(result$labels))]
  labels <- ifelse(labels %in% hierarchy$node, ancestors[match(labels, hierarchy$node)], labels)
  x <- add_labels(x, out, as_cluster_factor(labels, hierarchy$node))
  key <- result$verdict$labels_column
  step <- list(tool = "cut-tree", options = list(key = key, n_clusters = n_clusters, nodes = nodes, out = out))
  if (is.null(find_steps(x, key))) x else record_steps(x, out, c(result$steps, list(step)))
}

select_first_splits <- function(hierarchy, n_clusters) {
  rows <- order(hierarchy$split_order, na.last = NA)
  if (length(n_clusters) != 1 || !n_clusters %in% seq_len(length(rows) + 1)) {
    raise_error("`n_clusters` is ", deparse1(n_clusters), "; expected 1 to ", length(rows) + 1, ", the number of leaves.")
  }
  seq_len(nrow(hierarchy)) %in% rows[seq_len(n_clusters - 1)]
}

# Split every node above one of `nodes` or above the recommended clusters, except within `nodes`.
select_splits_above <- function(hierarchy, parents, nodes) {
  if (!is.character(nodes)) raise_error("`nodes` is ", deparse1(nodes), '; expected strings, such as "3.0".')
  if (length(unknown <- setdiff(nodes, hierarchy$node))) {
    raise_error("`nodes` has ", quote_names(unknown), "; expected values of `get_hierarchy(x)$node`.")
  }
  is_selected <- is_within <- is_above <- hierarchy$node %in% nodes
  rows <- which(!is.na(parents))
  for (row in rows) is_within[row] <- is_within[row] || is_within[parents[row]]
  if (length(nested <- which(is_selected & is_within[parents]))) {
    raise_error("`nodes` has ", quote_names(hierarchy$node[nested]), " within another; expected disjoint nodes.")
  }
  for (row in rev(rows)) is_above[parents[row]] <- is_above[parents[row]] || is_above[row]
  !is_within & (is_above | is.na(hierarchy$cluster))
}

relabel_clusters <- function(tool, x, options, out) {
  steps <- plan_steps(tool, x, c(options, out = out))
  input <- if (out == options$key) x else remove_columns(x, out)
  labels <- run_steps(input, steps, function(directory) read_labels(directory, x))
  x <- add_labels(x, out, as_cluster_factor(labels[[1]]))
  if (length(steps) > 1) record_steps(x, out, steps) else x
}

add_labels <- function(x, out, labels) {
  existing <- get_metadata(x)[[out]]
  if (!is.null(existing) && !identical(as.character(existing), as.character(labels))) {
    raise_error("`x` already has a column ", quote_names(out), " with other labels. Choose another `out`.")
  }
  set_columns(x, stats::setNames(list(labels), out))
}
