import errno
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

import biocv as bcv
from biocv.cli import main
from biocv.core import map_on_workers

TABLE_NAMES = (
    "candidates",
    "clusters",
    "hierarchy",
    "boundaries",
    "flags",
    "replication",
    "markers",
    "enrichment",
    "labels",
)
VALIDATION_FILES = {"report.html", "verdict.json", "result.h5ad", "commands.json"} | {
    f"{n}.csv" for n in TABLE_NAMES
}
FAST_FLAGS = [
    "--method",
    "kmeans",
    "--n-clusters",
    "2-4",
    "--n-restarts",
    "3",
    "--n-replicates",
    "2",
]


@pytest.fixture
def cells(tmp_path):
    rng, truth = np.random.default_rng(0), np.arange(90) % 3
    names = np.array(["=1+1", "<script>", "NA"])
    predictions = {key: names[np.where(rng.random(90) < 0.2, 0, truth)] for key in "abc"}
    obs = pd.DataFrame({"type": names[truth], **predictions}, dtype="category").rename(
        index="c{}".format
    )
    X = np.eye(3, 5)[truth] * 9 + rng.normal(size=(90, 5))
    ad.AnnData(X, obs=obs, obsm={"X_pca": X.copy()}).write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


def run_cli(*arguments):
    return main([str(argument) for argument in arguments])


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_validate_reproduces_thesis_clusters_against_funcat(data_dir, tmp_path):
    files = [
        data_dir / "spellman_cdc15_678x12.tsv.gz",
        "--reference",
        data_dir / "funcat_yeast_orf.tsv.gz",
    ]
    assert (
        run_cli(
            "validate", *files, "--axis", "var", "--n-pcs", 2, "--n-clusters", 4, "-o", tmp_path
        )
        == 0
    )
    assert set(read_directory(tmp_path)) == VALIDATION_FILES
    labels = bcv.io.read_labels(tmp_path / "labels.csv")["biocv"]
    assert sorted(labels.value_counts()) == [130, 154, 178, 216]
    adata = ad.read_h5ad(tmp_path / "result.h5ad")
    expected = bcv.tl.compare(adata, "biocv", files[2], n_permutations=9)["value"]
    row = pd.read_csv(tmp_path / "candidates.csv").iloc[0]
    assert row[["mallows", "matching"]].tolist() == pytest.approx(
        expected[["mallows", "matching"]].tolist()
    )


def test_validate_keeps_labels_as_text_and_report_regenerates_html(cells, tmp_path):
    output_directory = tmp_path / "out"
    assert (
        run_cli(
            "validate", cells, "--keys", "type", "a", "--n-replicates", 2, "-o", output_directory
        )
        == 0
    )
    assert bcv.io.read_labels(output_directory / "labels.csv")["biocv"].unique().tolist() == [
        "=1+1",
        "<script>",
        "NA",
    ]
    assert (
        '"=1+1"'
        not in (output_directory / "labels.csv").read_text()
        + (output_directory / "clusters.csv").read_text()
    )
    assert run_cli("report", output_directory / "result.h5ad", "-o", tmp_path / "again") == 0
    assert (tmp_path / "again" / "report.html").read_text() == (
        output_directory / "report.html"
    ).read_text()


def test_validate_preprocesses_counts_and_reports_it(tmp_path):
    rng, truth = np.random.default_rng(0), np.arange(120) % 2
    rates = rng.gamma(1, 2, (2, 150))[truth] * rng.uniform(0.3, 3, (120, 1))
    table = pd.DataFrame(rng.poisson(rates).T).rename(index="g{}".format, columns="c{}".format)
    table.to_csv(tmp_path / "counts.csv", sep=";")
    assert (
        run_cli("validate", tmp_path / "counts.csv", "--resolutions", "0.2,1", "-o", tmp_path) == 0
    )
    assert adjusted_rand_score(bcv.io.read_labels(tmp_path / "labels.csv")["biocv"], truth) == 1
    assert "raw counts" in (tmp_path / "report.html").read_text()


def test_validate_imputes_missing_values_and_reports_it(tmp_path):
    adata = bcv.datasets.spellman(whole=True)[:, :150]
    adata.to_df().T.to_csv(tmp_path / "genes.csv")
    assert (
        run_cli("validate", tmp_path / "genes.csv", "--axis", "var", *FAST_FLAGS, "-o", tmp_path)
        == 0
    )
    assert "imputed" in (tmp_path / "report.html").read_text()


def test_no_matrices_flag_omits_x(cells, tmp_path, capsys):
    for flag, has_x in [("--no-matrices", False), ("--matrices", True)]:
        assert run_cli("silhouette", cells, "type", flag, "-o", tmp_path / flag) == 0
        assert (ad.read_h5ad(tmp_path / flag / "result.h5ad").X is not None) == has_x
        assert ("left on disk" in capsys.readouterr().out) != has_x


def test_validate_writes_verdict_and_every_table(cells, tmp_path):
    flags = ["--reference", "type", "--covariates", "batch=type", "--strata", "none"]
    assert run_cli("validate", cells, "--keys", "type", *flags, "-o", tmp_path / "out") == 0
    verdict = json.loads((tmp_path / "out/verdict.json").read_text(), parse_constant=pytest.fail)
    assert [verdict[name] for name in ("format_version", "best", "n_clusters")] == [1, "type", 3]
    assert {row["name"] for row in verdict["clusters"]} == {"=1+1", "<script>", "NA"}
    row_counts = {name: len(pd.read_csv(tmp_path / f"out/{name}.csv")) for name in TABLE_NAMES}
    assert [row_counts[name] for name in ("flags", "enrichment", "markers")] == [3, 3, 15]
    stored = bcv.tl.load(ad.read_h5ad(tmp_path / "out/result.h5ad"))
    assert row_counts["boundaries"] == len(stored.boundaries) >= 2
    assert len(pd.read_csv(tmp_path / "out/hierarchy.csv")) == len(verdict["hierarchy"]) == 5
    assert (
        pd.read_csv(tmp_path / "out/labels.csv", keep_default_na=False)["biocv_fine"].nunique() == 3
    )


def test_output_directory_protects_other_commands_files(cells, tmp_path):
    output_directory = tmp_path / "out"
    sweep_arguments, silhouette_arguments = (
        ["sweep", cells, *FAST_FLAGS[:4], "-o", output_directory],
        ["silhouette", cells, "type", "-o", output_directory],
    )
    assert [run_cli(*sweep_arguments), run_cli(*sweep_arguments)] == [0, 0]
    assert (
        run_cli("compare", cells, "a", "--reference", "type", "-o", output_directory) == 0
    )  # no conflict
    (output_directory / "restarts.csv").write_text("edited")
    before = read_directory(output_directory)
    assert run_cli(*silhouette_arguments) == 2 and read_directory(output_directory) == before
    assert run_cli(*sweep_arguments) == 0
    assert (
        len(read_directory(output_directory / "earlier1")) == 4
        and read_directory(output_directory / "earlier1").items() <= before.items()
    )
    assert run_cli(*silhouette_arguments, "--overwrite") == 0
    retained_files = {"earlier1", "compare.csv", "commands.json"}
    assert {path.name for path in output_directory.iterdir()} == retained_files | {
        "clusters.csv",
        "labels.csv",
        "result.h5ad",
    }


def test_merge_subcluster_and_markers_commands(cells, tmp_path, capsys):
    assert run_cli("merge", cells, "type", "--groups", "NA,<script>", "-o", tmp_path / "a") == 0
    assert (
        run_cli("subcluster", tmp_path / "a/result.h5ad", "merged", "<script>+NA", "-o", tmp_path)
        == 0
    )
    obs = ad.read_h5ad(tmp_path / "result.h5ad").obs
    assert adjusted_rand_score(obs["subclustered"], obs["type"]) == 1
    assert run_cli("markers", cells, "type") == 0
    assert "NA: 2" in capsys.readouterr().out


def test_labels_flag_joins_table_by_name(cells, tmp_path):
    adata = ad.read_h5ad(cells)
    bcv.io.write_table(adata.obs["type"].rename("custom")[::-1], tmp_path / "custom.csv")
    assert (
        run_cli("silhouette", cells, "custom", "--labels", tmp_path / "custom.csv", "-o", tmp_path)
        == 0
    )
    widths = pd.read_csv(tmp_path / "labels.csv")["biocv_silhouette"]
    assert widths.mean() == pytest.approx(silhouette_score(adata.X, adata.obs["type"]))


@pytest.mark.parametrize(
    ("arguments", "file", "column", "expected"),
    [
        (["sweep", *FAST_FLAGS[:4]], "candidates.csv", "n_clusters", [2, 3, 4]),
        (["stability", "type", "--method", "kmeans"], "clusters.csv", "recovery", [1, 1, 1]),
        (
            ["consensus", "--clusterer", "kmeans", "--k", "3-4"],
            "clusters.csv",
            "size",
            [30, 30, 30],
        ),
        (["som", "--n-clusters", 3], "units.csv", "size", [30, 30, 30]),
        (
            ["compare", "type", "--reference", "type", "--measures", "mallows"],
            "compare.csv",
            "value",
            [0],
        ),
        (["annotate", "type", "--reference", "type"], "clusters.csv", "overlap", [30, 30, 30]),
        (
            ["compare-difference", "a", "a", "--reference", "type"],
            "difference.csv",
            "difference",
            [0, 0],
        ),
        (["vote", "a", "b", "c"], "annotators.csv", "annotator", list("abc")),
    ],
)
def test_step_command_writes_expected_table(cells, tmp_path, arguments, file, column, expected):
    assert run_cli(arguments[0], cells, *arguments[1:], "-o", tmp_path) == 0
    assert pd.read_csv(tmp_path / file)[column].tolist() == expected


def test_bounds_and_diversity_commands(tmp_path, capsys):
    assert run_cli("bounds", 0.7, 0.7, 0.7) == 0
    assert capsys.readouterr().out.split()[:4] == ["lower", "0.55", "upper", "1"]
    (tmp_path / "right.csv").write_text("id,p,q\ns1,1,1\ns2,1,0\ns3,0,0\ns4,TRUE,TRUE\n")
    assert run_cli("diversity", tmp_path / "right.csv", "-o", tmp_path) == 0
    assert pd.read_csv(tmp_path / "diversity.csv", index_col=0).loc["disagreement", "value"] == 0.25


@pytest.mark.needs_r
def test_r_commands_report_agreement_and_disagreement(cells, tmp_path, monkeypatch, capsys):
    assert run_cli("doctor") == 0
    assert run_cli("crosscheck", cells, "type", "--quantities", "silhouette_widths") == 0
    assert run_cli("validate", cells, *FAST_FLAGS, "--check-r", "-o", tmp_path / "out") == 0
    assert "R agrees on all" in (tmp_path / "out" / "report.html").read_text()
    assert run_cli("export-r", tmp_path / "out" / "result.h5ad", "-o", tmp_path / "r") == 0
    assert any(path.suffix == ".rds" for path in (tmp_path / "r").iterdir())
    monkeypatch.setattr("biocv.metrics._separation_indices._compute_dunn", lambda linkage: 123.0)
    assert run_cli("validate", cells, *FAST_FLAGS, "--check-r", "-o", tmp_path / "out") == 1
    assert "R DISAGREES on dunn" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--keys", "leiden"], "'leiden' is not a column"),
        (["--n-clusters", "two"], "--n-clusters cannot parse 'two'"),
        (["--reference", "sets.gmt"], "neither a file nor a column"),
    ],
)
def test_validate_rejects_bad_input_without_output(cells, tmp_path, capsys, arguments, message):
    assert run_cli("validate", cells, *arguments, "-o", tmp_path / "out") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_validate_never_overwrites_input(cells, tmp_path, capsys):
    source = cells.rename(tmp_path / "result.h5ad")
    before = read_directory(tmp_path)
    assert run_cli("validate", source, *FAST_FLAGS, "-o", tmp_path) == 2
    assert "would be overwritten" in capsys.readouterr().err
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize(
    ("error", "status"), [(OSError(errno.ENOSPC, "No space left"), 2), (KeyboardInterrupt(), 130)]
)
def test_write_failure_preserves_earlier_outputs(cells, tmp_path, monkeypatch, error, status):
    def write_partial_file(self, path):
        path.write_bytes(b"half")
        raise error

    output_directory = tmp_path / "out"
    run_cli("sweep", cells, "--resolutions", 1, "-o", output_directory)
    before = read_directory(output_directory)
    monkeypatch.setattr(ad.AnnData, "write_h5ad", write_partial_file)
    assert run_cli("sweep", cells, *FAST_FLAGS[:4], "-o", output_directory, "--overwrite") == status
    assert read_directory(output_directory) == before


def test_help_imports_no_heavy_modules():
    script = (
        "import sys, biocv, biocv.cli; biocv.cli.main(['--help']);"
        "biocv.cli.main(['validate', '-h']);"
        "heavy = {'numpy', 'pandas', 'scanpy', 'numba', 'ot', 'rpy2', 'anndata'};"
        "sys.exit(sorted(heavy & set(sys.modules)) or 0)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert (process.returncode, process.stderr) == (0, "")


def test_boundary_prints_grade_and_writes_files(cells, tmp_path, capsys):
    assert run_cli("boundary", cells, "type", "=1+1", "<script>,NA", "-o", tmp_path / "out") == 0
    assert "are distinct" in capsys.readouterr().out
    assert set(read_directory(tmp_path / "out")) == {
        "commands.json",
        "boundary.csv",
        "boundary_markers.csv",
        "boundary.svg",
    }
    row = pd.read_csv(tmp_path / "out" / "boundary.csv").iloc[0]
    assert (row["b"], row["grade"]) == ("<script> + NA", "distinct")
    assert run_cli("boundary", cells, "type", "NA", "NK") == 2


def test_validate_rejects_unwritable_directory_before_computing(cells, capsys):
    assert run_cli("validate", cells, *FAST_FLAGS, "-o", cells / "results") == 2
    captured = capsys.readouterr()
    assert "cannot be written" in captured.err and not captured.out


def test_main_reports_killed_worker_with_status_2(cells, tmp_path, capsys, monkeypatch):
    def kill_worker(*arguments, **options):
        map_on_workers(lambda *_: os._exit(1), None, range(2), n_jobs=2)

    monkeypatch.setattr(bcv.tl, "validate", kill_worker)
    assert run_cli("validate", cells, "-o", tmp_path / "out") == 2
    assert "worker process was killed" in capsys.readouterr().err


def test_printed_advice_runs_in_a_shell_and_matches_verdict_json(make_cells, tmp_path, capsys):
    adata, cells, directory = make_cells(300), tmp_path / "cells.h5ad", tmp_path / "my results"
    adata.obs["cut"] = np.array(list("abcdbc"))[np.arange(300) % 6]  # a and d are one type
    adata.obsm["X_latent"], adata.obsm["X_pca"] = adata.obsm["X_pca"], adata.X[:, 3:]
    adata.write_h5ad(cells)
    assert run_cli("validate", cells, "--keys", "cut", "--use", "X_latent", "-o", directory) == 0
    commands = [
        line for line in capsys.readouterr().out.splitlines() if line.startswith("      biocv ")
    ]
    assert json.loads((directory / "verdict.json").read_text())["advice"][0]["calls"] == [
        {"tool": "merge", "arguments": {"key": "biocv", "out": "biocv_merged"}},
        {"tool": "validate", "arguments": {"keys": "biocv_merged", "out": "biocv_checked"}},
    ]
    assert [run_cli(*shlex.split(command)[1:]) for command in commands] == [0, 0]
    verdict = json.loads((directory / "biocv_checked/verdict.json").read_text())
    assert [row["cluster"] for row in verdict["clusters"] if row["trusted"]] == ["a+d", "b", "c"]
    assert run_cli("revalidate", directory / "result.h5ad", "-o", tmp_path / "again") == 0
    labels = bcv.io.read_labels(tmp_path / "again/labels.csv")["biocv_revalidated"]
    assert adjusted_rand_score(labels, adata.obs["type"]) == 1


def test_merge_accepts_labels_with_commas_and_its_output_reads_back(cells, tmp_path):
    adata, names = ad.read_h5ad(cells), ["CD4-positive, alpha-beta T cell", "B cell", "1.10"]
    adata.obs["name"] = np.array(names)[np.arange(90) % 3]
    adata.obs["node"] = np.array(["1.1", "1.10", "2"])[np.arange(90) % 3]
    adata.write_h5ad(cells)
    assert (
        run_cli("merge", cells, "name", "--groups", ",".join(names[:2]), "-o", tmp_path / "a") == 0
    )
    labels = bcv.io.read_labels(tmp_path / "a/labels.csv")["merged"]
    assert labels.value_counts().to_dict() == {f"B cell+{names[0]}": 60, "1.10": 30}
    assert run_cli("validate", cells, "--keys", "node", "-o", tmp_path / "b") == 0
    flags = ["--labels", tmp_path / "b/labels.csv", "-o", tmp_path / "c"]
    assert run_cli("boundary", cells, "biocv", "1.1", "1.10", *flags) == 0
    assert pd.read_csv(tmp_path / "c/boundary.csv")["grade"].tolist() == ["distinct"]


def run_merge(cells, output_directory):
    return run_cli("merge", cells, "type", "--groups", "NA,<script>", "-o", output_directory)


def test_same_command_on_other_data_keeps_earlier_output(cells, tmp_path):
    directory = tmp_path / "out"
    assert [run_merge(cells, directory), run_merge(cells, directory)] == [0, 0]
    first_labels = read_directory(directory)["labels.csv"]  # fails if there is a subdirectory
    ad.read_h5ad(cells)[::-1].copy().write_h5ad(cells)
    assert run_merge(cells, directory) == 0
    assert read_directory(directory / "earlier1")["labels.csv"] == first_labels


def test_file_size_limit_gives_status_2_and_no_directory(cells, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    script = (
        "import resource, sys; from biocv.cli import main;"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, {limits[1]})); sys.exit(main())"
    )
    arguments = ["merge", cells, "type", "--groups", "NA,<script>", "-o", tmp_path / "a/b"]
    process = subprocess.run(
        [sys.executable, "-Bc", script, *arguments], capture_output=True, text=True, check=False
    )
    assert process.returncode == 2 and not (tmp_path / "a").exists()
    assert process.stderr.endswith("cannot be written: File too large. Nothing was changed.\n")
    assert "Traceback" not in process.stderr


@pytest.mark.parametrize("failing_move", range(7))
def test_failed_move_restores_the_directory(cells, tmp_path, monkeypatch, failing_move):
    directory, replace_path, moves = tmp_path / "out", Path.replace, []
    run_cli("merge", cells, "a", "--groups", "NA,<script>", "-o", directory)
    before = read_directory(directory)

    def replace_or_fail(source, target):
        if source.parent.parent.name.startswith(".biocv-"):  # the staging of a single file
            return replace_path(source, target)
        moves.append(source)
        if len(moves) == failing_move + 1:
            raise OSError(errno.ENOSPC, "No space left")
        return replace_path(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    assert run_merge(cells, directory) == 2
    assert read_directory(directory) == before


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_interrupt_in_a_finalizer_stops_the_command(cells, tmp_path, monkeypatch):
    write_table = bcv.io.write_table

    def write_and_interrupt(*arguments, **options):
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
        write_table(*arguments, **options)

    monkeypatch.setattr(bcv.io, "write_table", write_and_interrupt)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert run_merge(cells, tmp_path / "out") == 130
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("flags", [["--nonsense"], ["--alpha", "small"], ["--axis", "rows"]])
def test_invalid_flags_give_status_1(cells, tmp_path, capsys, flags):
    assert run_cli("validate", cells, *flags, "-o", tmp_path / "out") == 1
    assert flags[0] in capsys.readouterr().err


@pytest.mark.parametrize("error", [MemoryError, ZeroDivisionError])
def test_unexpected_error_gives_status_2(cells, tmp_path, monkeypatch, error):
    def raise_error(*arguments, **options):
        raise error

    monkeypatch.setattr(bcv.tl, "merge", raise_error)
    assert run_merge(cells, tmp_path / "out") == 2
