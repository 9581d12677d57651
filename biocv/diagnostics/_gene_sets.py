"""Gene sets that explain a split, matched by human or mouse symbol without regard to case."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The S and G2/M genes of Tirosh et al. 2016 (Science 352:189), as in Seurat's `cc.genes` (MIT
# licence), with the current symbols of the renamed ones.
_TIROSH_GENES = """
MCM5 PCNA TYMS FEN1 MCM2 MCM4 MCM7 RRM1 UNG GINS2 MCM6 CDCA7 DTL PRIM1 UHRF1 MLF1IP CENPU HELLS RFC2
RPA2 NASP RAD51AP1 GMNN WDR76 SLBP CCNE2 UBR7 POLD3 MSH2 ATAD2 RAD51 RRM2 CDC45 CDC6 EXO1 TIPIN
DSCC1 BLM CASP8AP2 USP1 CLSPN POLA1 CHAF1B BRIP1 E2F8 HMGB2 CDK1 NUSAP1 UBE2C BIRC5 TPX2 TOP2A NDC80
CKS2 NUF2 CKS1B MKI67 TMPO CENPF TACC3 FAM64A PIMREG SMC4 CCNB2 CKAP2L CKAP2 AURKB BUB1 KIF11 ANP32E
TUBB4B GTSE1 KIF20B HJURP CDCA3 HN1 JPT1 CDC20 TTK CDC25C KIF2C RANGAP1 NCAPD2 DLGAP5 CDCA2 CDCA8
ECT2 KIF23 HMMR AURKA PSRC1 ANLN LBR CKAP5 CENPE CTCF NEK2 G2E3 GAS2L3 CBX5 CENPA
"""
# The other lists were compiled for biocv, by gene family. These are abundant proliferation genes
# and the replication-dependent histones.
_PROLIFERATION_GENES = r"""
STMN1 TUBA1B TUBB TUBB5 H2AFZ H2AZ1 H2AFX H2AX HMGB1 HMGN2 PTTG1 CCNB1 CCNA2 PLK1 PRC1 ASPM TK1 DUT
PCLAF KIAA0101 2810417H13RIK UBE2S CDKN3 KPNA2 MCM3 ZWINT SMC2 HIST[12]H\w+ H(2A|2B|3|4)C\d+
"""
# XIST, TSIX and the widely expressed genes of the Y chromosome.
_SEX_GENES = """
XIST TSIX RPS4Y[12] DDX3Y KDM5D EIF1AY EIF2S3Y UTY USP9Y ZFY TXLNGY PRKY NLGN4Y TMSB4Y TTTY1[45]
CYORF15[AB] JARID1D
"""
# Variable and joining segments, and the light chains. Heavy-chain constant genes and the gamma and
# delta chains mark cell types, so they are omitted.
_RECEPTOR_GENES = r"IG[HKL][VJ]\d.* IGKC IGLC\d IGLL5 TR[AB][VJ]\d.*"
# Immediate early genes and heat shock genes, which tissue dissociation induces.
_STRESS_GENES = """
FOS FOSB JUN JUNB JUND EGR[123] ATF3 IER[235] DUSP1 ZFP36 NR4A1 BTG2 KLF[246] SOCS3 PPP1R15A GADD45B
CYR61 CCN1 NFKBIA NFKBIZ RHOB CEBP[BD] UBC HSPA1[AB] HSPA[68] HSPB1 HSPH1 HSPE1 HSPD1 HSP90A[AB]1
DNAJ[AB]1 DNAJB4 BAG3
"""
GENOME_PREFIX = re.compile(r"^(HG|MM|GRC[HM])\d+_+")
GENE_PATTERNS = {
    "cell cycle": _TIROSH_GENES + _PROLIFERATION_GENES,
    "sex": _SEX_GENES,
    "receptor genes": _RECEPTOR_GENES,
    "stress": _STRESS_GENES,
    "mitochondrial": r"MT[-._](ND\d|ND4L|CO\d|ATP\d|CYT?B|R?NR\d|T[A-Z]\d?)",
    "nuclear": "MALAT1 NEAT1",  # retained in the nucleus, so enriched in cells that lost cytoplasm
}


def match_gene_sets(genes: pd.Index) -> dict[str, NDArray[np.bool_]]:
    """Return a mask over `genes` for each gene set. A genome prefix such as `hg19_` is ignored.

    >>> match_gene_sets(pd.Index(["mt-Nd1", "MTOR", "GRCh38_MT-CO1"]))["mitochondrial"].tolist()
    [True, False, True]
    """
    symbols = [GENOME_PREFIX.sub("", str(gene).upper()) for gene in genes.tolist()]
    matchers = {name: re.compile("|".join(text.split())) for name, text in GENE_PATTERNS.items()}
    return {
        name: np.fromiter(map(bool, map(matcher.fullmatch, symbols)), bool, len(symbols))
        for name, matcher in matchers.items()
    }
