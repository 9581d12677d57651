// The grade, cause and markers of the selected node, and of its children if it is split.

function createNodeFacts(node) {
  const facts = [["Size", formatCount(node.size)], ["Grade", node.parent && node.grade], ["Stability", node.stability], ["Cause", node.cause]];
  return createHtml("p", { class: "facts" },
    ...facts.filter(([, value]) => value).flatMap(([name, value], index) => [index ? ` · ${name} ` : `${name} `, createHtml("b", {}, value)]));
}

function createMarkerLine(prefix, genes) {
  return genes ? createHtml("p", { class: "chips" }, createHtml("span", {}, prefix), ...createGeneChips(genes)) : "";
}

function createSiblingMarkerLine(node) {
  const sibling = node.parent?.children.find((child) => child !== node);
  return sibling ? createMarkerLine(`Higher than in ${truncateMiddle(sibling.label, 24)}:`, node.genes) : "";
}

function createChildSummary(node) {
  const group = getNodeGroup(node);
  return createHtml("div", { class: "child", style: `border-color: ${node.color}` },
    createHtml("button", { class: "link", "data-select": node.index }, formatGroupName(group)),
    group.isUntrusted ? " is in doubt" : "",
    createNodeFacts(node),
    createSiblingMarkerLine(node));
}

function drawNodePanel() {
  const panel = document.getElementById("node-panel"), { node } = state;
  if (!node) {
    const hint = "Click + to split a node on the map, − to merge two, or a row for its grade, cause and markers. A dashed branch is in doubt.";
    panel.replaceChildren(createHtml("p", { class: "caption" }, hint));
    return;
  }
  const group = getNodeGroup(node), isSplit = state.splitNodes.has(node);
  const createButton = (text, attributes) => createHtml("button", { type: "button", class: "tool", ...attributes }, text);
  panel.replaceChildren(
    createHtml("div", { class: "toolbar" },
      createHtml("h3", {}, `${node.isCluster ? capitaliseText(report.clusterNoun) : "Node"} ${truncateMiddle(formatGroupName(group), 60)}`),
      node.children.length ? createButton(isSplit ? "Merge" : "Split", { id: "panel-toggle", "data-toggle": node.index }) : "",
      createButton("Zoom", { "data-zoom-to": node.index }),
      node.isCluster ? createButton("Details", { "data-cluster": node.cluster }) : "",
      createButton("×", { "data-select": node.index, "aria-label": "Clear the selection" })),
    createNodeFacts(node),
    node.isCluster ? createMarkerLine(report.noun === "genes" ? "Hub genes:" : "Markers:", group.genes) : createSiblingMarkerLine(node),
    ...(isSplit ? node.children.map(createChildSummary) : []),
    createHtml("p", { class: group.isUntrusted ? "sentence warning" : "sentence" }, group.sentence),
  );
}
