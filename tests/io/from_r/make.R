# Writes the files beside it, with Debian's r-bioc-consensusclusterplus, r-cran-wgcna,
# r-bioc-singlecellexperiment, r-cran-openxlsx and r-cran-seuratobject: Rscript make.R
set.seed(1)
pdf(NULL)
x <- matrix(rnorm(30), 10)[, rep(1:3, 4)] * 5 + rnorm(120)
colnames(x) <- paste0("s", 1:12)
saveRDS(ConsensusClusterPlus::ConsensusClusterPlus(x, maxK = 4, reps = 30), "consensus.rds")
cells <- S4Vectors::DataFrame(type = factor(rep(c("a", "b", "c"), 4)), row.names = colnames(x))
cells$nested <- S4Vectors::DataFrame(score = 1:12)
saveRDS(SingleCellExperiment::SingleCellExperiment(list(counts = x), colData = cells), "sce.rds")

library(WGCNA)
genes <- cbind(matrix(rnorm(120), 40)[, rep(1:3, each = 20)] * 3, matrix(0, 40, 5)) + rnorm(2600)
colnames(genes) <- paste0("g", 1:65)
for (numbered in c(FALSE, TRUE)) {
  modules <- blockwiseModules(genes, minModuleSize = 10, minKMEtoStay = 0.6, numericLabels = numbered)
  saveRDS(modules, if (numbered) "wgcna_numbered.rds" else "wgcna.rds")
}

genes <- data.frame(gene = c("a", "b", "c"), s1 = c(1.5, 2, 3), s2 = c(4, NA, 6.25))
openxlsx::write.xlsx(genes, "openxlsx.xlsx")

counts <- matrix(c(0, 1, 2, 3), 4, 12, dimnames = list(paste0("g", 1:4), colnames(x)))
seurat <- SeuratObject::CreateSeuratObject(counts)
seurat$cluster <- c(rep(1:2, 5), NA, NA)
saveRDS(seurat, "seurat.rds")
write.csv(seurat[[]], "seurat.csv")
