// The colourings of the map. Each gives a legend title, legend entries, and each point's entry.

const TRUST_CATEGORIES = [{ label: "trusted", color: ACCENT_COLOR }, { label: "in doubt", color: "#d9822b" }];
const HIDDEN_CODE = -2;  // of a point that is not drawn; -1 is drawn in grey
const singularNoun = report.noun.replace(/s$/, "");

function getTrustCode(group) {
  if (group?.isUntrusted) return 1;
  return group?.status === "trusted" ? 0 : -1;
}

function buildGeneColoring(geneIndex) {
  const { names, ranges, points, levels, colors } = report.expression, [low, high] = ranges[geneIndex];
  const bytes = atob(levels[geneIndex]), codes = report.x.map(() => HIDDEN_CODE);
  points.forEach((point, i) => {
    codes[point] = (bytes.charCodeAt(i >> 1) >> (i % 2 ? 0 : 4)) & 15;
  });
  const topLevel = colors.length - 1, formatEdge = (level) => Number((low + ((high - low) * level) / topLevel).toPrecision(3));
  const groups = colors.map((color, level) => {
    if (level === topLevel) return { color, label: `over ${formatEdge(level - 1)}` };
    return { color, label: level ? `up to ${formatEdge(level)}` : String(formatEdge(0)) };
  });
  const sampleText = points.length < codes.length ? `, in a sample of ${formatCount(points.length)} ${report.noun}` : "";
  return { title: `Log expression of ${names[geneIndex]}${sampleText}`, groups, codes, isScale: true, drawsHighestLast: true };
}

// `build` and `isAvailable` take the labelling that is shown.
const coloringOptions = new Map([
  ["cluster", { label: capitaliseText(report.clusterNoun), build: ({ groups, codes }) => ({ title: "", groups, codes }) }],
  ["verdict", {
    label: "Verdict",
    isAvailable: ({ groups }) => groups.some((group) => getTrustCode(group) >= 0),
    build: ({ groups, codes }) => ({ title: "Verdict", groups: TRUST_CATEGORIES, codes: codes.map((code) => getTrustCode(groups[code])) }),
  }],
  ...report.colorings.map((coloring, index) => [`column-${index}`, { label: coloring.title, build: () => coloring }]),
]);
for (const [score, { groups: bins, codes: pointBins }] of Object.entries(report.scores)) {
  const getBin = (group) => group?.scoreBins?.[score] ?? -1, scoreName = capitaliseText(score);
  coloringOptions.set(score, {
    label: `${scoreName} of each ${report.clusterNoun}`,
    isAvailable: ({ groups }) => groups.some((group) => getBin(group) >= 0),
    build: ({ name, clusterNoun, groups, codes }) => ({
      title: `${scoreName} of each ${clusterNoun} (${name})`, groups: bins, codes: codes.map((code) => getBin(groups[code])), isScale: true,
    }),
  });
  if (!pointBins) continue;
  coloringOptions.set(`point-${score}`, {
    label: `${scoreName} of each ${singularNoun}`,
    isAvailable: (labelling) => labelling === report.labellings[report.best],  // measured under no other labels
    fallbackKey: score,
    build: ({ name }) => ({ title: `${scoreName} of each ${singularNoun} (${name})`, groups: bins, codes: pointBins, isScale: true }),
  });
}
const geneIndices = new Map(report.expression?.names.map((name, index) => [name, index]));
for (const [name, index] of [...geneIndices].sort(([a], [b]) => compareTexts(a, b))) {
  coloringOptions.set(`gene-${index}`, { label: name, isGene: true, build: () => buildGeneColoring(index) });
}

function isColoringAvailable(key, labelling) {
  return coloringOptions.has(key) && (coloringOptions.get(key).isAvailable?.(labelling) ?? true);
}

function resolveColoringKey(key, labelling) {
  return [key, coloringOptions.get(key)?.fallbackKey, "cluster"].find((candidate) => isColoringAvailable(candidate, labelling));
}

function createGeneChips(genes) {
  return genes.split(", ").map((gene) => (geneIndices.has(gene)
    ? createHtml("button", { class: "chip", "data-gene": geneIndices.get(gene), title: "Colour the map by this gene" }, gene)
    : createHtml("span", {}, gene)));
}
