import tomllib
from importlib.resources import files

import biocv as bcv


def test_catalogue_citations_are_in_the_bibliography():
    bibliography = tomllib.loads(
        files("biocv.report").joinpath("references.toml").read_text("utf-8")
    )
    assert set(bcv.metrics.catalogue()["reference"].dropna()) - {""} <= set(bibliography)
    for key, citation in bibliography.items():
        assert f"({key[-4:]})." in citation
