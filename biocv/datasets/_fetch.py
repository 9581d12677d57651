"""Find a data file in `BIOCV_DATA`, or download it once from a pinned commit."""

import gzip
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from biocv.core import InputError, write_atomically
from biocv.datasets import _r_objects

HOST = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 60
R_FLOAT_FORMAT = "%.15g"
MANUAL_DOWNLOAD_HINT = "Put {name} in a directory, and set BIOCV_DATA to that directory."


@dataclass(frozen=True)
class RemoteFile:
    """A file in a GitHub repository, and its SHA-256 (of the decompressed content for .gz)."""

    commit: str
    path: str
    sha256: str


CLUSTIFYR = "rnabioco/clustifyr/0097813c1c36f4a8a84b0f4cc3a4449c46d070e8"
NETGEM = "vjethava/NETGEM/ce14585547c541f7f264b7d56fc41c1ac239ed74"
PUBS = "asarnow/pubs/fde5b3cf9b3688227b3e9bee396e3bcb5a70fa62"
ONTOLOGIZER = "ontologizer/ontologizer-lib/6ab5e2c6beadc4e5697569ba11c9d9aedcac1f1d"
SOURCES = {
    "spellman_combined.txt": RemoteFile(
        "Bio724D/Bio724D_2023_2024/5f6b00cf8918982a8fcd360a3c358ccf9f9851e2",
        "data/spellman-combined.txt",
        "0ec546bcb1dcbba99b0bdb3fe08bf20bfbfd325af3050aba3756f9e2ee225c9f",
    ),
    "spellman_CellCycle98.txt": RemoteFile(
        "bioc/yeastCC/ce926aed47334bea8a4fdee3d54d5bda10f66421",
        "vignettes/CellCycle98.txt",
        "402b03b47d309b8b2782e80288ed17f6beb04a43f517997a3ef3eaeaae6f057d",
    ),
    "funcat-2.1_scheme": RemoteFile(
        NETGEM,
        "data/funcat-2.1_scheme",
        "9de2c891b6bce18bfa2237eef208b4afc6e136263d99e17989ca410a30a0b679",
    ),
    "Saccharomyces_cerevisiae.funcat": RemoteFile(
        NETGEM,
        "data/Saccharomyces_cerevisiae.funcat",
        "7ed6ba3d86c79916a029aae95fd7636e60474b1a38870c5e002c5a79fd06ba20",
    ),
    "yeastract_documented_20091117.tsv": RemoteFile(
        NETGEM,
        "data/RegulationTwoColumnTable_Documented_20091117_131_936714857.tsv",
        "7e6f4687cf3da34c71907942e3554826be989b5b6e7d81a8098dc259d689f4d8",
    ),
    "go_slim_mapping.tab": RemoteFile(
        PUBS,
        "data/go_slim_mapping.tab",
        "d52d57b2052b2f2d3f2af570c697aa28baa44bd3f68f909d6363bfdee7633939",
    ),
    "gene_association.sgd": RemoteFile(
        ONTOLOGIZER,
        "ontologizerlib-tests/src/test/resources/gene_association.sgd.gz",
        "73bda5dbbb65c5f2c28926842cdc5f766a7a8300ab4fbb9c5c2b665d7ae6c009",
    ),
    "gene_ontology.1_2.obo": RemoteFile(
        ONTOLOGIZER,
        "ontologizerlib-tests/src/test/resources/gene_ontology.1_2.obo.gz",
        "a322881165412aed742812040b0ded2da1bc1713b7aba8ebfa39b65d9c8393b0",
    ),
    "SGD_features.tab": RemoteFile(
        "barrypyoung/balony/043c96e28f1e05ea3eaa3340eda414cd7d5a1421",
        "SGD_features.tab",
        "82f2de688b4304ce992b92b378a400f2774a77f7d138fd642c4c6453f2fb14c3",
    ),
    "gaschYHS.rda": RemoteFile(
        "bioc/gaschYHS/06aa4e87d1a9ea8964636ea8657ac876182a9ed2",
        "data/gaschYHS.rda",
        "f61cf42ed7a11f989bc82724571275305ae345076eba8ede393a50be193098f9",
    ),
    "pbmc_matrix_small.rda": RemoteFile(
        CLUSTIFYR,
        "data/pbmc_matrix_small.rda",
        "39341670402211fe906327dc16db04cdacb8eda89fae11a9448e532d6c80eea4",
    ),
    "pbmc_meta.rda": RemoteFile(
        CLUSTIFYR,
        "data/pbmc_meta.rda",
        "df238012d0de5b5ad60009cbce75ad8390899d2decf6944ecf2dfc8bca283e5b",
    ),
}
# Tables converted from R data files: the conversion function and its input files.
CONVERSIONS: dict[str, tuple[Callable[..., pd.DataFrame], list[str]]] = {
    "gasch_stress.tsv": (_r_objects.convert_gasch_stress, ["gaschYHS.rda"]),
    "pbmc3k_cells.tsv": (_r_objects.convert_pbmc3k_cells, ["pbmc_meta.rda"]),
    "pbmc3k_counts_2000genes.tsv": (
        _r_objects.convert_pbmc3k_counts,
        ["pbmc_matrix_small.rda", "pbmc_meta.rda"],
    ),
}
# Tables that are not downloaded, because their R data files have no recorded checksum.
LOCAL_ONLY = {
    "lee2002_binding.tsv": "yeast$x in CRAN's spls",
    "yeast_upstream500.fasta": "sceUpstr in Bioconductor's harbChIP",
}


def fetch_file(name: str) -> Path:
    """Return the path of a data file: in `BIOCV_DATA`, gzipped or not, or else in the cache."""
    if data_directory := os.environ.get("BIOCV_DATA"):
        for path in (Path(data_directory, f"{name}.gz"), Path(data_directory, name)):
            if path.is_file():
                return path
    if name in LOCAL_ONLY:
        raise InputError(
            f"{name} cannot be downloaded: it is converted from the R object {LOCAL_ONLY[name]}, "
            f"as the manual's page on data sets describes. {MANUAL_DOWNLOAD_HINT.format(name=name)}"
        )
    import pooch

    cache_directory = Path(os.environ.get("BIOCV_CACHE") or pooch.os_cache("biocv")).expanduser()
    if name in CONVERSIONS:
        return _convert_r_files(name, cache_directory)
    source = SOURCES[name]
    url = f"{HOST}/{source.commit}/{source.path}"
    try:
        return Path(
            pooch.retrieve(url, source.sha256, name, cache_directory, downloader=_download_file)
        )
    except (OSError, EOFError, ValueError, zlib.error) as error:
        hint = MANUAL_DOWNLOAD_HINT.format(name=name)
        raise InputError(f"Downloading {url} failed: {error} {hint}") from error


def _convert_r_files(name: str, cache_directory: Path) -> Path:
    """Convert a table from its R data files unless it is cached, and write it atomically."""
    output_path = cache_directory / name
    if not output_path.is_file():
        convert, r_files = CONVERSIONS[name]
        table = convert(*map(fetch_file, r_files))
        with write_atomically(output_path) as temporary_path:
            table.to_csv(temporary_path, sep="\t", float_format=R_FLOAT_FORMAT, lineterminator="\n")
    return output_path


def _download_file(url: str, temporary_path: str, pooch_instance: object) -> None:
    """Download and decompress. pooch verifies the checksum before moving the file to the cache."""
    import pooch

    pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, temporary_path, pooch_instance)
    if url.endswith(".gz"):
        Path(temporary_path).write_bytes(gzip.decompress(Path(temporary_path).read_bytes()))
