// The hierarchy as a dendrogram with a row for each node of the cut. A split node is drawn between
// the rows of its two children, so that no two controls overlap however deep the tree is.

const NODE_ROW_HEIGHT = 24, MAX_BRANCH_STEP = 13, TREE_MARGIN = 9;
const treeContainer = document.getElementById("hierarchy-tree"), cutSlider = document.getElementById("cut-slider");

// Return each visible node's `y`, and its `height` in splits above the cut.
function layoutHierarchy(splitNodes) {
  const positions = new Map();
  let rowCount = 0;
  function visitNode(node) {
    if (!splitNodes.has(node)) {
      positions.set(node, { y: (rowCount++ + 0.5) * NODE_ROW_HEIGHT, height: 0 });
      return 0;
    }
    const firstHeight = visitNode(node.children[0]), y = rowCount * NODE_ROW_HEIGHT;
    positions.set(node, { y, height: 0 });
    return positions.get(node).height = 1 + Math.max(firstHeight, visitNode(node.children[1]));
  }
  visitNode(nodes[0]);
  return { positions, rowCount };
}

function createSplitToggle(node, x, y, isSplit) {
  const label = truncateMiddle(`${isSplit ? "Merge" : "Split"} ${node.label}`, 200), isSelected = node === state.node;
  return createSvg("g", { id: `toggle-${node.index}`, "data-toggle": node.index, role: "button", tabindex: 0, "aria-label": label, "aria-expanded": isSplit },
    createSvg("title", {}, label),
    createSvg("circle", { cx: x, cy: y, r: NODE_ROW_HEIGHT / 2, fill: "white", "fill-opacity": 0 }),
    createSvg("circle", { cx: x, cy: y, r: isSplit ? 5 : 7.5, fill: isSelected ? "#cfe0f4" : "white", stroke: isSplit ? MUTED_COLOR : ACCENT_COLOR }),
    createSvg("path", { d: isSplit ? `M${x - 2.5} ${y}h5` : `M${x - 4} ${y}h8m-4 -4v8`, stroke: isSplit ? MUTED_COLOR : ACCENT_COLOR, "stroke-width": 1.3 }));
}

function truncateToWidth(text, width) {
  let length = Math.min(text.length, Math.floor(width / 3));  // no character is narrower than 3 pixels
  while (length > 3 && measureTextWidth(truncateMiddle(text, length)) > width) length -= 1;
  return length < Math.min(4, text.length) ? "" : truncateMiddle(text, length);
}

function createNodeRow(node, left, y, width) {
  const group = getNodeGroup(node), isSelected = node === state.node;
  const verdict = group.isUntrusted ? group.status : [formatGrade(group), group.cause].filter(Boolean).join(", ");
  const sizeText = formatCount(node.size), sizeWidth = measureTextWidth(formatCount(nodes[0].size)) + 8;
  const textWidth = width - left - 20 - sizeWidth - measureTextWidth(verdict) - 6;
  const label = truncateToWidth(node.label, Math.max(textWidth, 50));
  const name = group.name && group.name !== node.label ? group.name : formatTopGenes(group);
  const description = truncateMiddle([formatGroupName(group), `${sizeText} ${report.noun}`, formatGrade(group)].filter(Boolean).join(", "), 200);
  return createSvg("g", { id: `row-${node.index}`, "data-select": node.index, role: "button", tabindex: 0, "aria-label": description },
    createSvg("title", {}, description),
    createSvg("rect", { x: left, y: y - NODE_ROW_HEIGHT / 2, width: width - left, height: NODE_ROW_HEIGHT, rx: 4, fill: isSelected ? "#cfe0f4" : "white" }),
    createSvg("circle", { cx: left + 9, cy: y, r: 5, fill: node.color }),
    createSvg("text", { x: left + 19, y: y + 4 },
      createSvg("tspan", { "font-weight": "bold" }, label),
      createSvg("tspan", { dx: 5, fill: MUTED_COLOR }, name && truncateToWidth(name, textWidth - measureTextWidth(label) - 5))),
    createSvg("text", { x: width - sizeWidth - 4, y: y + 4, "text-anchor": "end", fill: group.isUntrusted ? WARNING_COLOR : MUTED_COLOR,
      "font-weight": group.isUntrusted ? "bold" : "normal" }, verdict),
    createSvg("text", { x: width - 4, y: y + 4, "text-anchor": "end" }, sizeText));
}

function drawHierarchyTree() {
  const { positions, rowCount } = layoutHierarchy(state.splitNodes), width = getDrawingWidth(treeContainer);
  const rootHeight = positions.get(nodes[0]).height, step = Math.min(MAX_BRANCH_STEP, (0.24 * width) / (rootHeight + 1));
  const cutX = TREE_MARGIN + rootHeight * step + 8;
  const getX = (node) => (state.splitNodes.has(node) ? cutX - 8 - positions.get(node).height * step : cutX);
  const svgRoot = createSvgRoot(width, rowCount * NODE_ROW_HEIGHT, `Hierarchy of the ${report.noun}, cut into ${rowCount}`);
  const branches = createSvg("g", { fill: "none", stroke: "#9aa5b1" });
  svgRoot.setAttribute("role", "group");
  svgRoot.append(branches);
  for (const [node, { y }] of positions) {
    const isSplit = state.splitNodes.has(node), x = getX(node);
    if (node.parent) {
      const style = node.isTrusted ? {} : { stroke: WARNING_COLOR, "stroke-dasharray": "3 2" };
      branches.append(createSvg("path", { d: `M${getX(node.parent)} ${positions.get(node.parent).y}V${y}H${isSplit ? x : x + 8}`, ...style }));
    }
    if (node.children.length) svgRoot.append(createSplitToggle(node, x, y, isSplit));
    if (!isSplit) svgRoot.append(createNodeRow(node, cutX + 12, y, width));
  }
  treeContainer.replaceChildren(svgRoot);
  const selectedY = positions.get(state.node)?.y, margin = 1.5 * NODE_ROW_HEIGHT;
  if (selectedY) treeContainer.scrollTop = Math.min(Math.max(treeContainer.scrollTop, selectedY + margin - treeContainer.clientHeight), selectedY - margin);
  if (treeContainer.clientWidth && treeContainer.clientWidth !== width) drawHierarchyTree();  // a scroll bar appeared or disappeared
}

function drawHierarchy() {
  const cutGroups = listCutNodes(state.splitNodes).map(getNodeGroup).filter((group) => group.status !== "unassigned");
  const trustedCount = cutGroups.filter((group) => group.status === "trusted").length;
  document.getElementById("cut-size").value = `${cutGroups.length} ${report.clusterNoun}${cutGroups.length === 1 ? "" : "s"}, ${trustedCount} trusted`;
  document.getElementById("cut-code").textContent = formatCutCode(state.splitNodes);
  Object.assign(cutSlider, { max: PRESET_CUTS.leaves.size + 1, value: state.splitNodes.size + 1 });
  for (const button of document.querySelectorAll("[data-cut]")) {
    button.ariaPressed = areCutsEqual(state.splitNodes, PRESET_CUTS[button.dataset.cut]);
  }
  drawHierarchyTree();
  drawNodePanel();
}

// Return the parameters that select `node`, with the splits that make it visible.
function getNodeSelection(node) {
  return { show: null, node: node.index, cut: serializeCut(state.splitNodes.union(new Set(listAncestors(node)))) };
}

onClick("[data-toggle]", ({ dataset }) => {
  const splitNodes = state.splitNodes.symmetricDifference(new Set([nodes[dataset.toggle]]));
  navigate({ show: null, color: null, node: dataset.toggle, cut: serializeCut(splitNodes) });
});
onClick("[data-select]", ({ dataset }) => {
  const node = nodes[dataset.select];
  navigate(node === state.node ? { node: null } : getNodeSelection(node));
});
onClick("[data-node]", ({ dataset }) => {
  navigateToMap({ ...getNodeSelection(nodes[dataset.node]), color: null }, document.getElementById("node-panel"));
});
onClick("[data-cut]", ({ dataset }) => navigate({ show: null, node: null, cut: serializeCut(PRESET_CUTS[dataset.cut]) }));

let isSliding = false;  // one drag of the slider makes one entry in the history
cutSlider?.addEventListener("input", () => {
  navigate({ show: null, node: null, cut: serializeCut(getCutOfSize(cutSlider.valueAsNumber)) }, { replace: isSliding });
  isSliding = true;
});
cutSlider?.addEventListener("change", () => { isSliding = false; });
