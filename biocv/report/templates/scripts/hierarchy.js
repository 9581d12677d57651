// Cuts of the hierarchy. A cut is given by the set of nodes that are split.

const nodes = report.hierarchy?.nodes ?? [];
const recommendedGroups = report.labellings[report.best].groups;
nodes.forEach((node, index) => {
  Object.assign(node, { index, parent: nodes[node.parent], children: [] });
  node.parent?.children.push(node);
});

const selectSplitNodes = (predicate) => new Set(nodes.filter((node) => node.children.length && predicate(node)));
const PRESET_CUTS = {
  populations: selectSplitNodes((node) => !node.isInPopulation),
  recommended: selectSplitNodes((node) => node.cluster < 0),
  leaves: selectSplitNodes(() => true),
};

function getCutOfSize(clusterCount) {
  return selectSplitNodes((node) => node.splitOrder < clusterCount - 1);
}

function areCutsEqual(first, second) {
  return first.symmetricDifference(second).size === 0;
}

function listAncestors(node) {
  const ancestors = [];
  for (let ancestor = node.parent; ancestor; ancestor = ancestor.parent) ancestors.push(ancestor);
  return ancestors;
}

// Remove the nodes below one that is not split.
function pruneCut(splitNodes) {
  const pruned = new Set();
  for (const node of nodes) {
    if (splitNodes.has(node) && node.children.length && (!node.parent || pruned.has(node.parent))) pruned.add(node);
  }
  return pruned;
}

function parseCut(text) {
  const toggled = text.split(INDEX_SEPARATOR).map((index) => nodes[parseIndex(index, nodes.length)]);
  return pruneCut(PRESET_CUTS.recommended.symmetricDifference(new Set(toggled)));
}

function serializeCut(splitNodes) {
  const toggled = pruneCut(splitNodes).symmetricDifference(PRESET_CUTS.recommended);
  return [...toggled].map((node) => node.index).sort((a, b) => a - b).join(INDEX_SEPARATOR);
}

function listCutNodes(splitNodes) {
  return nodes.filter((node) => !splitNodes.has(node) && (!node.parent || splitNodes.has(node.parent)));
}

// Return, for each node, the index in `subtreeRoots` of the node at or above it, or -1.
function assignNodesToSubtrees(subtreeRoots) {
  const rootCodes = new Map(subtreeRoots.map((node, code) => [node, code])), codes = [];
  for (const node of nodes) codes.push(rootCodes.get(node) ?? codes[node.parent?.index] ?? -1);
  return codes;
}

function assignPointsToSubtrees(subtreeRoots) {
  const codes = assignNodesToSubtrees(subtreeRoots);
  return report.hierarchy.leafCodes.map((leaf) => codes[leaf] ?? -1);
}

// Describe a node like a cluster of a candidate.
function getNodeGroup(node) {
  if (node.isCluster) return { ...recommendedGroups[node.cluster], link: { "data-cluster": node.cluster } };
  const status = node.isTrusted ? "trusted" : node.cause;
  return { ...node, status, isUntrusted: Boolean(node.parent) && !node.isTrusted, link: { "data-node": node.index } };
}

function buildCutLabelling(splitNodes) {
  if (areCutsEqual(splitNodes, PRESET_CUTS.recommended)) return report.labellings[report.best];
  const cutNodes = listCutNodes(splitNodes), name = `Cut into ${cutNodes.length}`;
  return { name, title: name, clusterNoun: "node", groups: cutNodes.map(getNodeGroup), codes: assignPointsToSubtrees(cutNodes) };
}

// Return the Python statement that writes the cut to a column. A JSON string is a Python string.
function formatCutCode(splitNodes) {
  const { axis, key } = report.hierarchy, cutNodes = listCutNodes(splitNodes), quote = JSON.stringify;
  if (key === null) {  // the result was not stored, so `cut_tree` cannot load it
    const codes = assignNodesToSubtrees(cutNodes);
    const pairs = nodes.filter((node) => !node.children.length && cutNodes[codes[node.index]] !== node)
      .map((leaf) => `${quote(leaf.label)}: ${quote(cutNodes[codes[leaf.index]].label)}`);
    return `adata.${axis}["level"] = result.objects["fine"].astype("str").replace({${pairs.join(", ")}}).astype("category")`;
  }
  const labels = cutNodes.filter((node) => !node.isCluster).map((node) => quote(node.label));
  const options = [
    areCutsEqual(splitNodes, getCutOfSize(cutNodes.length)) ? `n_clusters=${cutNodes.length}` : `nodes=[${labels.join(", ")}]`,
    `out=${quote(key === "level" ? "level_cut" : "level")}`,
    key !== "biocv" && `key=${quote(key)}`,
    axis !== "obs" && `axis=${quote(axis)}`,
  ];
  return `bcv.tl.cut_tree(adata, ${options.filter(Boolean).join(", ")})`;
}
