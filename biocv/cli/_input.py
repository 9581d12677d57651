"""Read and preprocess the input of a command: the data, `--labels` and `--reference`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import biocv as bcv
from biocv.cli._argument_parsing import parse_integers, split_commas
from biocv.cli._options import (
    DEFAULT_DATA,
    DEFAULT_REFERENCE,
    DataOptions,
    InputOptions,
    ReferenceFileOptions,
)
from biocv.cli._output_directory import OutputOptions
from biocv.core import InputError, MissingKeyError, format_name_list

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
    from numpy.typing import ArrayLike

    from biocv.core import Grouping

N_TOP_GENES = 2000
MAX_NUMERIC_LABELS = 300


@dataclass(frozen=True)
class CommandInput:
    """The AnnData, the options that select from it, and the reference as a key or a `Grouping`."""

    adata: AnnData
    axis: str
    data: DataOptions
    reference: str | Grouping | None

    @property
    def annotations(self) -> pd.DataFrame:
        """The `obs` or `var` table of the clustered axis."""
        return getattr(self.adata, self.axis)

    def list_labels(self, key: str) -> set[str]:
        """Return the labels of the column `key`, as strings."""
        from biocv.anndata_io import read_labels

        return set(read_labels(self.adata, self.axis, key)[1])


def read_input(
    file: Path,
    output: OutputOptions,
    output_names: Sequence[str],
    *,
    input_options: InputOptions,
    axis: str | None,
    keys: Sequence[str] = (),
    data: DataOptions | None = None,
    reference_options: ReferenceFileOptions = DEFAULT_REFERENCE,
    aliases: Path | None = None,
    reduce_logged: bool = False,
    needs_expression: bool = False,
    prepared_axes: Sequence[str] = ("obs", "var"),
) -> CommandInput:
    """Check the output directory, then read and preprocess the input of a command.

    Without `data` or `needs_expression`, the command does not use the expression matrix. Commands
    that cluster pass `reduce_logged`, which also reduces log-transformed values by PCA; the others
    evaluate those values as given. Only data for one of `prepared_axes` is preprocessed.
    """
    from biocv.anndata_io import OBS_NOUN_KEY, PREPROCESSING_KEY, resolve_axis

    input_paths = [
        file,
        input_options.labels,
        reference_options.reference,
        reference_options.ontology,
        aliases,
    ]
    output.check_writable([Path(path) for path in input_paths if path is not None], output_names)
    needs_matrices = (
        needs_expression
        or "result.h5ad" in output_names
        or _needs_matrices(file, input_options, axis, keys, data)
    )
    edits_matrix = input_options.samples or input_options.fold_change or input_options.n_pcs
    adata, steps = _read_adata(
        file,
        input_options,
        matrices=needs_matrices and input_options.matrices,
        backed=axis != "var" and not edits_matrix,
    )
    adata.uns.setdefault("title", file.name)
    if input_options.bulk:
        adata.uns[OBS_NOUN_KEY] = "samples"
    if not input_options.matrices:
        steps.append("X, raw and the layers were left on disk, and the output has none.")
    if input_options.labels is not None:
        steps += _join_label_file(
            adata, input_options.labels, axis, [*keys, reference_options.reference]
        )
    axis = resolve_axis(adata, axis, keys)
    reference = _read_reference(adata, axis, reference_options)
    for note in getattr(reference, "notes", ()):
        print(note)
    previous_steps = list(adata.uns.get(PREPROCESSING_KEY, []))
    if data is not None and axis in prepared_axes:
        steps += _prepare_adata(
            adata, axis, input_options, data, keys=keys, reduce_logged=reduce_logged
        )
        if input_options.n_pcs is not None:
            data = replace(data, use=["X_pca"])
    if steps:
        adata.uns[PREPROCESSING_KEY] = [*previous_steps, *steps]
        print(*steps, sep="\n")
    return CommandInput(adata, axis, data or DEFAULT_DATA, reference)


def _read_adata(
    file: Path, input_options: InputOptions, *, matrices: bool, backed: bool = False
) -> tuple[AnnData, list[str]]:
    if not file.exists():
        raise InputError(f"{file} does not exist.")
    adata = bcv.io.read_expression(
        file,
        genes=input_options.genes,
        names=input_options.names,
        annotations=input_options.annotations or (),
        repeats=input_options.repeats,
        header=input_options.header,
        decimal=input_options.decimal,
        sheet=input_options.sheet,
        assay=input_options.assay,
        matrices=matrices,
        backed=backed,
    )
    return adata, list(adata.uns.pop("reading_notes", []))


def _needs_matrices(
    file: Path,
    input_options: InputOptions,
    axis: str | None,
    keys: Sequence[str],
    data: DataOptions | None,
) -> bool:
    """Return whether the command needs more of `file` than its annotations and embeddings."""
    from biocv.anndata_io import SpaceOptions, select_data

    if file.suffix not in (".h5ad", ".zarr") or input_options.n_pcs or input_options.fold_change:
        return True
    if input_options.modality is not None:
        return True
    adata = _read_adata(file, input_options, matrices=False)[0]
    if axis == "var" or (axis is None and any(key not in adata.obs for key in keys)):
        return True
    if data is None:
        return False
    options = data.to_kwargs()
    mask = options.pop("mask")
    try:
        select_data(adata, "obs", SpaceOptions(**options), mask)
    except MissingKeyError:
        return True
    return False


def _read_reference(
    adata: AnnData, axis: str, options: ReferenceFileOptions
) -> str | Grouping | None:
    from biocv.anndata_io import read_marker_table

    name = options.reference
    if name is None or name in getattr(adata, axis) or name in getattr(adata, f"{axis}m"):
        return name
    if not Path(name).exists():
        columns = format_name_list(getattr(adata, axis).columns, 12)
        raise InputError(
            f"--reference {name} is neither a file nor a column of {axis} ({columns})."
        )
    if (marker_sets := read_marker_table(Path(name))) is not None:
        return marker_sets
    return bcv.io.read_groups(
        name,
        ontology=options.ontology,
        aspect=split_commas(options.aspect),
        exclude_evidence=split_commas(options.exclude_evidence) or (),
        slim=Path(options.slim) if options.slim and Path(options.slim).exists() else options.slim,
        columns=options.columns,
        taxon=options.taxon,
    )


def _prepare_adata(
    adata: AnnData,
    axis: str,
    input_options: InputOptions,
    data: DataOptions,
    *,
    keys: Sequence[str],
    reduce_logged: bool,
) -> list[str]:
    from biocv.anndata_io import NO_PREPARATION, find_recorded_validation, get_expression_values

    # A follow-up needs the values that were validated.
    is_follow_up = any(find_recorded_validation(adata, axis, key) for key in keys)
    steps = []
    samples = parse_integers(input_options.samples, "--samples")
    if samples is not None:
        if not 1 <= min(samples) <= max(samples) <= adata.n_obs:
            raise InputError(
                f"--samples ranges from {min(samples)} to {max(samples)}; "
                f"expected indices from 1 to {adata.n_obs}."
            )
        adata._inplace_subset_obs([index - 1 for index in dict.fromkeys(samples)])
        steps.append(f"{adata.n_obs} samples were kept: {format_name_list(adata.obs_names)}.")
    if input_options.modality is not None and not (input_options.prepare and data.use is None):
        raise InputError("--modality cannot be combined with --no-prepare or --use.")
    if not input_options.prepare:
        adata.uns[bcv.io.MODALITY_KEY] = NO_PREPARATION
    elif data.use is None and get_expression_values(adata) is not None and not is_follow_up:
        n_top_genes = None if keys and axis == "var" else N_TOP_GENES
        has_explicit_space = any(
            flag is not None
            for flag in (data.metric, input_options.n_pcs, input_options.fold_change)
        )
        steps += bcv.pp.prepare(
            adata,
            axis=axis,
            modality=input_options.modality,
            cofactor=input_options.cofactor,
            n_top_genes=n_top_genes,
            neighbors=False,
            reduce_logged=reduce_logged and not has_explicit_space,
        )
    if input_options.fold_change is not None:
        bcv.pp.filter_fold_change(adata, input_options.fold_change)
        steps.append(
            f"{adata.n_vars:,} genes change at least {input_options.fold_change:g}-fold "
            "and were kept."
        )
    if input_options.n_pcs is not None:
        if data.use is not None:
            raise InputError("--n-pcs and --use are mutually exclusive.")
        bcv.pp.pca(adata, input_options.n_pcs, axis=axis)
        steps.append(f"The data was reduced to {input_options.n_pcs} principal components.")
    return steps


def _join_label_file(
    adata: AnnData, path: Path, axis: str | None, label_keys: Sequence[str | None]
) -> list[str]:
    """Join a table by name, by default to the axis with more matching names. Return notes.

    The columns `label_keys` remain text. A column that the AnnData already has must be equal.
    """
    if path.suffix.lower() == ".rds":
        table = bcv.io.read_r_table(path)
        if table.shape[1] == 1 or "sil_width" in table:
            table = bcv.io.read_rds(path).to_series().to_frame(path.stem)
    else:
        table = bcv.io.read_labels(path)
    n_matched = {
        name: table.index.isin(getattr(adata, name).index).sum() for name in ("obs", "var")
    }
    axis = axis or ("var" if n_matched["var"] > n_matched["obs"] else "obs")
    annotations = getattr(adata, axis)
    if n_matched[axis] == 0:
        raise InputError(
            f"No name in common: {path.name} has {format_name_list(table.index)}; "
            f"{axis} has {format_name_list(annotations.index)}."
        )
    table = table.reindex(annotations.index)
    shared_columns = table.columns.intersection(annotations.columns)
    if conflicts := [
        name for name in shared_columns if not _has_same_values(table[name], annotations[name])
    ]:
        raise InputError(
            f"--labels {path.name} has columns that are already in {axis}, with other values: "
            f"{format_name_list(conflicts)}. Rename them in the file."
        )
    for name, column in table.drop(columns=shared_columns).astype(object).items():
        is_label = name in label_keys
        annotations[name] = (
            column.astype("category").array if is_label else _infer_column_type(column)
        )
    return [
        *table.attrs.get("notes", []),
        f"{path.name} labels {n_matched[axis]:,} of {len(annotations):,} rows.",
    ]


def _has_same_values(texts: pd.Series, column: pd.Series) -> bool:
    """Return whether each non-missing value of `texts` is that of `column`, as it is written."""
    is_given = texts.notna().to_numpy()
    return texts[is_given].astype(str).tolist() == list(map(str, column[is_given].to_numpy()))


def _infer_column_type(column: pd.Series) -> ArrayLike:
    """Convert TRUE and FALSE to booleans, and numbers to floats unless they may be labels."""
    import pandas as pd

    strings = column.dropna().astype(str).str.lower()
    if len(strings) and strings.isin(["true", "false"]).all():
        return (strings == "true").reindex(column.index, fill_value=False).to_numpy(dtype=bool)
    numbers = pd.to_numeric(column.map(str).str.replace(",", ".", n=1), errors="coerce")
    has_many_values = numbers.nunique() > min(len(strings) / 4, MAX_NUMERIC_LABELS)
    # Few values with a comma are labels, such as scanpy's subcluster "3,0".
    has_fractions = (numbers % 1 > 0).any() and not strings.str.contains(",").any()
    has_fractions &= numbers.nunique() == strings.nunique()  # as labels, "1.1" is not "1.10"
    if numbers.count() == len(strings) and (has_many_values or has_fractions):
        return numbers.to_numpy(dtype=float)
    return column.astype("category").array
