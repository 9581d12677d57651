# Access to the three kinds of input. A matrix becomes a "biocv_frame": a data frame with a row per
# observation, whose attributes have the matrix, the clustered axis and the results.

is_seurat <- function(x) inherits(x, "Seurat")

is_experiment <- function(x) isS4(x) && methods::is(x, "SummarizedExperiment")

is_bare_matrix <- function(x) !inherits(x, "biocv_frame") && (is.matrix(x) || is.data.frame(x) || inherits(x, "Matrix"))

as_container <- function(x, metadata = NULL, axis = NULL) {
  if (is_bare_matrix(x)) return(build_frame(x, metadata, if (is.null(axis)) "obs" else axis))
  if (!(inherits(x, "biocv_frame") || is_seurat(x) || is_experiment(x))) {
    raise_error("`x` has the class ", class(x)[1], "; expected a Seurat object, a SingleCellExperiment or a matrix.")
  }
  if (!is.null(metadata) || !is.null(axis) && axis != get_axis(x)) {
    raise_error("`metadata` and `axis` apply only to a matrix; `x` has the class ", class(x)[1], ".")
  }
  x
}

build_frame <- function(values, metadata, axis) {
  if (is.data.frame(values)) values <- as.matrix(values)
  if (is.matrix(values) && !is.numeric(values)) {
    raise_error("`x` has values of type ", typeof(values), "; expected numbers.")
  }
  margin <- match(check_choice("axis", axis, c("var", "obs")), c("var", "obs"))
  names <- make_unique_names(dimnames(values)[[margin]], dim(values)[margin])
  frame <- if (is.null(metadata)) list2DF(nrow = length(names)) else as.data.frame(metadata)
  if (.row_names_info(frame) > 0 && all(names %in% rownames(frame))) {
    frame <- frame[match(names, rownames(frame)), , drop = FALSE]
  } else if (nrow(frame) != length(names) || is.character(attr(frame, "row.names"))) {
    raise_error(
      "`metadata` has ", nrow(frame), " rows; expected a row for each of the ", length(names), " ",
      c("rows", "columns")[margin], " of `x`, with the same names or with no names."
    )
  }
  rownames(frame) <- names
  dimnames(values) <- replace(list(rownames(values), colnames(values)), margin, list(names))
  structure(frame, class = c("biocv_frame", "data.frame"), values = values, axis = axis)
}

make_unique_names <- function(names, count) make.unique(as.character(if (is.null(names)) seq_len(count) else names))

check_choice <- function(argument, value, choices) {
  if (length(value) != 1 || !value %in% choices) {
    raise_error("`", argument, "` is ", deparse1(value), "; expected one of: ", quote_names(choices), ".")
  }
  value
}

get_axis <- function(x) if (inherits(x, "biocv_frame")) attr(x, "axis") else "obs"

get_observation_names <- function(x) {
  if (is_experiment(x)) make_unique_names(colnames(x), ncol(x)) else rownames(get_metadata(x))
}

get_metadata <- function(x) {
  if (is_seurat(x)) x@meta.data else if (is_experiment(x)) SummarizedExperiment::colData(x) else x
}

# Set columns of the metadata. An element that is NULL removes its column.
set_columns <- function(x, columns) {
  for (name in names(columns)) {
    if (is_seurat(x)) x@meta.data[[name]] <- columns[[name]] else x[[name]] <- columns[[name]]
  }
  x
}

remove_columns <- function(x, names) set_columns(x, stats::setNames(vector("list", length(names)), names))

get_results <- function(x) {
  if (is_seurat(x)) return(x@misc[["biocv"]])
  if (is_experiment(x)) S4Vectors::metadata(x)[["biocv"]] else attr(x, "biocv")
}

set_results <- function(x, results) {
  if (is_seurat(x)) {
    x@misc[["biocv"]] <- results
  } else if (is_experiment(x)) {
    S4Vectors::metadata(x)[["biocv"]] <- results
  } else {
    attr(x, "biocv") <- results
  }
  x
}

# Return the part of `x` that the command reads. `selection` has assay, reduction, dims and graph.
extract_input <- function(x, selection, column_names) {
  if (!is.null(selection$dims) && is.null(selection$reduction)) raise_error("`dims` requires `reduction`.")
  if (is_seurat(x)) return(extract_seurat(x, selection, column_names))
  if (is_experiment(x)) return(extract_experiment(x, selection))
  if (length(selection)) raise_error("`", names(selection)[1], "` does not apply to a matrix.")
  values <- attr(x, "values")
  if (is.null(values)) raise_error("`x` has lost its matrix. Pass the matrix as `x`, and these columns as `metadata`.")
  annotations <- structure(x, class = "data.frame", values = NULL, biocv = NULL)
  parts <- if (get_axis(x) == "obs") {
    list(counts = values[, rownames(x), drop = FALSE], samples = annotations)
  } else {
    list(counts = values[rownames(x), , drop = FALSE], genes = annotations)
  }
  structure(parts, class = "DGEList")
}

extract_seurat <- function(x, selection, column_names) {
  if (!is.null(selection$assay)) x@active.assay <- check_choice("assay", selection$assay, names(x@assays))
  if (!is.null(selection$graph)) x@graphs <- x@graphs[check_choice("graph", selection$graph, names(x@graphs))]
  if (!is.null(selection$reduction)) {
    name <- check_choice("reduction", selection$reduction, names(x@reductions))
    if (!is.null(selection$dims)) {
      x@reductions[[name]]@cell.embeddings <- select_dims(x@reductions[[name]]@cell.embeddings, selection$dims)
      x@commands <- list()
      if (is.null(selection$graph)) x@graphs <- list()
    }
  }
  if ("ident" %in% column_names && is.null(x@meta.data[["ident"]])) x@meta.data$ident <- unname(x@active.ident)
  for (name in names(x@assays)) {
    assay <- x@assays[[name]]
    layers <- attr(assay, "layers")
    if (is.null(layers)) {
      attr(assay, "scale.data") <- matrix(0, 0, 0)
    } else {
      is_scaled <- startsWith(names(layers), "scale.data")
      if (!all(is_scaled)) layers <- layers[!is_scaled]
      attr(assay, "layers") <- if (name == x@active.assay) lapply(layers, load_matrix) else layers
    }
    x@assays[[name]] <- assay
  }
  x@misc <- x@tools <- list()
  x
}

extract_experiment <- function(x, selection) {
  colnames(x) <- get_observation_names(x)
  S4Vectors::metadata(x) <- list()
  assays <- as.list(SummarizedExperiment::assays(x, withDimnames = FALSE))
  if (!is.null(selection$assay)) {
    name <- check_choice("assay", selection$assay, names(assays))
    assays <- c(assays[names(assays) == "counts"], if (name != "counts") list(logcounts = assays[[name]]))
  }
  if (any(names(assays) %in% c("counts", "logcounts"))) {
    assays <- assays[names(assays) %in% c("counts", "logcounts", "X", "exprs")]
  }
  SummarizedExperiment::assays(x, withDimnames = FALSE) <- lapply(assays, load_matrix)
  if (!is.null(selection$graph)) check_choice("graph", selection$graph, SingleCellExperiment::colPairNames(x))
  if (!is.null(selection$reduction)) {
    name <- check_choice("reduction", selection$reduction, SingleCellExperiment::reducedDimNames(x))
    if (!is.null(selection$dims)) {
      SingleCellExperiment::reducedDim(x, name) <- select_dims(SingleCellExperiment::reducedDim(x, name), selection$dims)
    }
  }
  x
}

# Load a matrix that is on disk, as those of BPCells and HDF5Array are.
load_matrix <- function(values) {
  if (is.matrix(values) || inherits(values, "Matrix")) values else methods::as(values, "dgCMatrix")
}

select_dims <- function(coordinates, dims) {
  if (!is.numeric(dims) || !length(dims) || !all(dims %in% seq_len(ncol(coordinates)))) {
    raise_error("`dims` is ", deparse1(dims), "; expected numbers from 1 to ", ncol(coordinates), ".")
  }
  coordinates[, dims, drop = FALSE]
}

# Read labels.csv in the order of the observations of `x`. One that the command left out has NA.
read_labels <- function(directory, x) {
  table <- read_table(directory, "labels.csv")
  names <- get_observation_names(x)
  labels <- table[match(names, table[[1]]), -1, drop = FALSE]
  rownames(labels) <- names
  labels
}

# Convert labels to a factor whose levels start with `levels`. In the others, "2" precedes "10".
as_cluster_factor <- function(labels, levels = NULL) {
  labels <- as.character(labels)
  present <- unique(labels[!is.na(labels)])
  sort_keys <- present
  digits <- gregexpr("[0-9]+", sort_keys)
  regmatches(sort_keys, digits) <- lapply(regmatches(sort_keys, digits), function(run) sprintf("%20s", run))
  factor(labels, union(intersect(levels, present), present[order(sort_keys, method = "radix")]))
}
