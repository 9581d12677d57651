"""The verdict: its counts are consistent, and its suggested code runs and has the stated effect."""

import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
from biocv.results._summary._next_steps import suggest_next_steps


def make_blobs(n_types=3, n=100):
    rng, types = np.random.default_rng(0), np.repeat(range(n_types), n)
    X = 10 * np.eye(8)[types] + rng.normal(size=(len(types), 8))
    obs = pd.DataFrame({"type": types.astype(str)}).rename(index=str)
    return AnnData(X, obs, obsm={"X_pca": X})


def run_suggested_code(result, adata):
    """Execute the suggested code, and return the value of its last line."""
    *steps, last = "\n".join(line.code for line in suggest_next_steps(result)).splitlines()
    namespace = {"adata": adata, "bcv": bcv, "result": result}
    exec("\n".join(steps), namespace)
    return eval(last, namespace)


def test_verdict_lists_untrusted_clusters_and_suggests_a_merge_that_fixes_them():
    adata = make_blobs(6)
    halves = np.where(adata.X[:, 7] > 0, "'a", '"b')
    adata.obs["cut"] = adata.obs["type"].where(adata.obs["type"] > "4", adata.obs["type"] + halves)
    result = bcv.tl.validate(adata, keys="cut", n_replicates=3)
    doubts = result.verdict["Doubts"]
    assert doubts.startswith("10 of 11 clusters are in doubt.")
    listed_labels = re.search("Clusters (.*) show no reproducible difference", doubts)[1]
    assert set(re.split(", | and ", listed_labels)) == set(adata.obs["cut"]) - {"5"}
    assert run_suggested_code(result, adata).best_clusters["trusted"].tolist() == [True] * 6


@pytest.mark.parametrize("tagged", [False, True])
def test_verdict_suggests_integration_for_batch_effect(tagged):
    adata, batches = make_blobs(2, 200), np.resize([1, 2], 400)
    adata.obsm["X_pca"][batches == 2, 5] += 7
    adata.obs["label"] = adata.obs["type"] + "/" + batches.astype(str)
    if tagged:
        bases = np.random.default_rng(0).choice(list("ACGT"), (400, 16))
        adata.obs_names = [f"{''.join(row)}-{b}" for row, b in zip(bases, batches, strict=True)]
    else:
        adata.obs["batch"] = np.where(np.arange(400) == 0, np.nan, batches)
    adata.obsm["X_harmony"] = np.zeros((400, 2))  # the user's own
    result = bcv.tl.validate(adata, keys="label", n_replicates=3)
    assert "None of them can be trusted" in result.verdict["Recommended"]
    assert "almost wholly from one batch" in result.verdict["Doubts"]
    assert "cell names" not in result.verdict["Doubts"] + result.verdict["Design"]
    integrated = run_suggested_code(result, adata)
    assert integrated.best_clusters["n_batches"].tolist() == [2, 2]
    assert integrated.params["use"] == "obsm.X_harmony_2" and not adata.obsm["X_harmony"].any()


@pytest.mark.parametrize("out", ["biocv", "mine", None])
def test_verdict_suggests_markers_for_any_output_column(out):
    adata = make_blobs()
    result = bcv.tl.validate(adata, resolutions=[0.1, 0.3], n_replicates=3, out=out)
    labels_expression = re.match(
        r"Use (\S+): 3 clusters of 300 cells", result.verdict["Recommended"]
    )[1]
    assert eval(labels_expression).tolist() == result.objects["cluster"].tolist()
    assert result.verdict["Doubts"].startswith("None.")
    top_genes = run_suggested_code(result, adata).groupby("cluster")["gene"].first()
    assert sorted(top_genes) == ["0", "1", "2"]
    assert result.top_markers.groupby("cluster")["gene"].first().tolist() == top_genes.tolist()


def test_verdict_suggests_one_group_or_new_search_without_structure():
    adata = make_blobs(1, 300)
    result = bcv.tl.validate(adata, n_replicates=3)
    assert "as one group" in result.verdict["Next"]
    plt.close(run_suggested_code(result, adata).figure)
    segmentation = bcv.tl.validate(adata, method="kmeans", n_clusters=3, n_replicates=3, out="cut")
    assert segmentation.verdict["Doubts"].startswith("All of them.")
    assert len(run_suggested_code(segmentation, adata).best_clusters) == 1


def test_verdict_suggests_stability_when_unmeasured():
    adata = make_blobs()
    result = bcv.tl.validate(adata, keys="type", n_replicates=0)
    assert "stability was not measured" in result.verdict["Doubts"]
    assert isinstance(run_suggested_code(result, adata), bcv.tl.StabilityResult)


def test_verdict_suggests_eigengenes_for_gene_clusters():
    adata = bcv.datasets.spellman()
    result = bcv.tl.validate(adata, axis="var", n_clusters=4, n_restarts=5)
    assert "adata.var['biocv']" in result.verdict["Recommended"]
    assert run_suggested_code(result, adata).shape == (12, 4)


@pytest.mark.parametrize("out", ["biocv", None])
def test_suggested_code_preserves_settings(out):
    adata = make_blobs()
    adata.obsm["X_other"] = np.random.default_rng(1).normal(size=(300, 8))
    adata.obs["halves"] = np.where(adata.obsm["X_other"][:, 0] > 0, "a", "b")
    settings = {"use": "X_other", "mask": adata.obs["type"] != "2", "alpha": 0.01}
    result = bcv.tl.validate(
        adata, keys="halves", covariates={"condition": "type"}, n_replicates=3, out=out, **settings
    )
    new_result = run_suggested_code(result, adata)
    params = new_result.params
    assert (params["use"], params["alpha"], len(new_result.objects)) == ("obsm.X_other", 0.01, 200)
    assert params["covariates"] == {"type": "condition"}


@pytest.mark.parametrize("renamed_column", ["cut", "biocv"])
def test_suggested_merge_survives_renaming(renamed_column):
    adata = make_blobs()
    halves = np.where(adata.X[:, 7] > 0, "0", "3")
    adata.obs["cut"] = pd.Categorical(adata.obs["type"].where(adata.obs["type"] != "0", halves))
    before = bcv.tl.validate(adata, keys="cut", n_replicates=3)
    adata.obs[renamed_column] = adata.obs[renamed_column].cat.rename_categories(list("1230"))
    for result in (before, bcv.tl.load(adata)):
        run_suggested_code(result, adata)
        assert adjusted_rand_score(adata.obs["biocv_merged"], adata.obs["type"]) == 1
    assert f"adata.obs[{renamed_column!r}]" in result.verdict["Recommended"]


def test_suggested_boundary_names_the_unstable_pair():
    adata = make_blobs()
    result = bcv.tl.validate(adata, keys="type", n_replicates=3)
    clusters = result.clusters.assign(recovery=[1, 0.3, 1], trusted=[True, False, True])
    result = replace(result, clusters=clusters)
    namespace = {"adata": adata, "bcv": bcv}
    boundary = eval(suggest_next_steps(result)[0].code, namespace)
    assert (boundary.a, boundary.b) == ("1", result.best_clusters.loc["1", "weakest_with"])
    assert boundary.grade == "distinct"


@pytest.mark.parametrize(("tests_modules", "expected"), [(False, "0.75"), (True, "over 0.5")])
def test_verdict_states_stability_threshold_of_clusters_and_modules(tests_modules, expected):
    result = bcv.tl.validate(make_blobs(), keys="type", n_replicates=3)
    clusters = result.clusters.assign(recovery=[1, 0.3, 1], trusted=[True, False, True])
    params = result.params | {"tests_modules": tests_modules}
    result = replace(result, clusters=clusters, params=params)
    for text in (result.verdict["Doubts"], result.best_clusters.loc["1", "conclusion"]):
        assert f"where {expected} is needed" in text


def test_summary_counts_only_labelled_observations():
    adata = make_blobs()
    adata.obs["partial"] = adata.obs["type"].where(adata.obs["type"] != "2")
    result = bcv.tl.validate(adata, keys="partial", n_replicates=3)
    assert "2 clusters of 200 cells" in result.verdict["Recommended"]
    assert "300 cells" not in str(result)


def test_annotate_verdict_omits_z_when_null_variance_is_zero():
    """One of 2,000 observations is a singleton in both partitions; no permutation fixes it."""
    rare = np.where(np.arange(2000) == 0, "rare", "common")
    adata = AnnData(var=pd.DataFrame({"cluster": rare, "known": rare}).rename(index=str))
    result = bcv.tl.annotate(adata, "cluster", "known", n_permutations=19, strata=None)
    assert result.measures.loc["mallows", "z"] == -np.inf
    ax = bcv.pl.permutation(result)
    plt.close(ax.figure)
    assert "(p = 0.05)" in result.verdict and ax.get_title("right") == "p = 0.05"


@pytest.mark.parametrize("label", ["Grey", "-1"])
def test_verdict_names_reserved_label_and_suggests_renaming_it(label):
    adata = make_blobs(2)
    adata.obs["region"] = np.where(adata.obs["type"] == adata.obs["type"].iloc[0], label, "White")
    result = bcv.tl.validate(adata, keys="region")
    assert f"The label {label} is reserved for noise" in result.verdict["Doubts"]
    run_suggested_code(result, adata)
    assert bcv.tl.load(adata).structure == "clear"


def test_verdict_does_not_call_cluster_diffuse_for_tiny_neighbor():
    adata = make_blobs()
    labels = adata.obs["type"].astype(str).to_numpy(copy=True)
    members = np.flatnonzero(labels == labels[0])
    distances = np.linalg.norm(adata.X[members] - adata.X[members].mean(axis=0), axis=1)
    labels[members[np.argsort(distances)[:2]]] = "pair"
    adata.obs["edited"] = labels
    result = bcv.tl.validate(adata, keys="edited")
    assert result.best_clusters.loc[labels[members[np.argmax(distances)]], "negative"] > 0.5
    assert "diffuse" not in str(result)
    assert "Cluster pair is untested" in result.verdict["Doubts"]
    assert "tl.merge" not in result.verdict["Next"]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones((100, 5)), "Constant data"),
        (np.tile(np.arange(5.0), (100, 1)), "Constant data"),
        (np.eye(2, 5), "at least three"),
    ],
)
def test_validate_rejects_constant_data_and_two_observations(X, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.tl.validate(AnnData(X))


def test_verdict_says_that_five_observations_are_too_few():
    result = bcv.tl.validate(AnnData(np.random.default_rng(0).normal(size=(5, 3))))
    assert result.verdict["Recommended"].startswith("The tests cannot tell")
    assert "5 cells are too few" in result.verdict["Doubts"]


def test_verdict_says_that_diffusion_map_without_counts_is_untested():
    adata = make_blobs()
    adata.obsm["X_diffmap"] = adata.obsm["X_pca"]
    verdict = bcv.tl.validate(adata, keys="type", use="X_diffmap", n_replicates=0).verdict
    assert "smoothed" in verdict["Test"] and verdict["Structure"].startswith("Unknown")
    assert "counts" in verdict["Next"] and "merge" not in verdict["Next"]
    assert "smoothed" in bcv.tl.boundary(adata, "type", "0", "1", use="X_diffmap").sentence


@pytest.fixture(scope="module")
def nested_result():
    """Cluster A has three subclusters, and cluster B has none."""
    adata = make_blobs(4, 60)
    adata.X[180:, 3] += 30
    adata.obs["lineage"] = np.where(adata.obs["type"] == "3", "B", "A")
    return bcv.tl.validate(adata, keys="lineage", n_replicates=3)


def mark_doublets(result, nodes):
    is_marked = result.hierarchy.index.isin(nodes)
    causes = result.hierarchy["cause"].mask(is_marked, "doublets")
    evidence = result.hierarchy["evidence"].mask(is_marked, "Evidence.")
    return replace(result, hierarchy=result.hierarchy.assign(cause=causes, evidence=evidence))


def test_verdict_names_only_the_subclusters_that_are_wholly_doublets(nested_result):
    nodes = nested_result.hierarchy
    (inner,) = nodes.index[(nodes["parent"] == "A") & nodes["split_order"].notna()]
    first, second = nodes.index[nodes["parent"] == inner]
    assert nested_result.verdict["Doubts"].startswith("None.")
    for marked, expected in [([inner, first], first), ([inner, first, second], inner)]:
        doubts = mark_doublets(nested_result, marked).verdict["Doubts"]
        assert re.findall(r"subcluster (\S+) \(", doubts) == [expected]
        assert "None." not in doubts


def test_verdict_does_not_call_a_lower_score_the_best():
    adata = make_blobs()
    result = bcv.tl.validate(adata, method="kmeans", n_clusters=[2, 3, 4], n_replicates=3)
    assert "the best of 3 candidates" in result.verdict["Recommended"]
    table = result.table.copy()
    table.loc[result.best, "score"] = 0
    base = result.runners_up[0]
    changes = {"merged": 0, "twins": 0, "rare": 0, "split": 2, "left_out": 0}
    params = {**result.params, "refined": {"base": base, **changes}}
    assert "best of" not in replace(result, table=table).verdict["Recommended"]
    verdict = replace(result, table=table, params=params).verdict
    assert f"refined from {base}." in verdict["Recommended"]
    assert f"Of 2 candidates, {base} is closest" in verdict["Why"]
    assert f"{result.best} is that candidate with 2 major splits" in verdict["Why"]
