// The tree of candidates, from coarse to fine.

const ROW_HEIGHT = 44, NAME_COLUMN_WIDTH = 170, MIN_WIDTH_FOR_NAME_COLUMN = 600, LEGEND_HEIGHT = 28;

function getCandidateGroup(node) {
  return node.groupIndex && report.labellings[node.groupIndex[0]].groups[node.groupIndex[1]];
}

function layoutNodes(width, left) {
  const { rows, nodes } = report.candidateTree, rowLengths = rows.map(() => 0);
  for (const node of nodes) rowLengths[node.row] += 1;
  const maxRowLength = Math.max(...rowLengths);
  const maxSize = nodes.reduce((maximum, node) => Math.max(maximum, node.size), 1);
  return nodes.map((node) => {
    const spacing = (width - left) / Math.sqrt(rowLengths[node.row] * maxRowLength);
    return {
      ...node,
      x: left + (node.x + 0.5) * (width - left),
      y: LEGEND_HEIGHT + (node.row + (left ? 0.5 : 0.68)) * ROW_HEIGHT,
      radius: Math.max(Math.min(9 + 5 * Math.sqrt(node.size / maxSize), 0.47 * spacing), 1),
    };
  });
}

function createTreeRows(width, left) {
  return report.candidateTree.rows.flatMap((name, row) => {
    const index = report.labellings.findIndex((labelling) => labelling.name === name);
    const top = LEGEND_HEIGHT + row * ROW_HEIGHT, isBest = index === report.best;
    const text = createSvg("text", {
      x: 4, y: top + (left ? ROW_HEIGHT / 2 + 4 : 12), "font-weight": isBest ? "bold" : "normal",
      stroke: "white", "stroke-width": isBest ? 0 : 3, "paint-order": "stroke",
      ...(index < 0 ? {} : { "data-candidate": index }),
    }, truncateMiddle(name, 24));
    const highlight = createSvg("rect", {
      y: top, width, height: ROW_HEIGHT, rx: 6, fill: ACCENT_COLOR, "fill-opacity": 0.1, "pointer-events": "none",
    });
    return isBest ? [highlight, text] : [text];
  });
}

function createTreeNode(node) {
  const { x, y, radius, label } = node, group = getCandidateGroup(node);
  const fill = TRUST_CATEGORIES[getTrustCode(group)]?.color ?? MUTED_COLOR;
  const tooltip = [label, `${formatCount(node.size)} ${report.noun}`, group && formatGrade(group)].filter(Boolean);
  const link = node.groupIndex ? { "data-labelling": node.groupIndex[0], "data-cluster": node.groupIndex[1] } : {};
  const shape = createSvg("g", link,
    createSvg("title", {}, truncateMiddle(tooltip.join(", "), 200)),
    createSvg("circle", { cx: x, cy: y, r: radius, fill }));
  if (radius >= 7 && measureTextWidth(label) <= 2 * radius) {
    shape.append(createSvg("text", { x, y: y + 4, "text-anchor": "middle", fill: "white" }, truncateMiddle(label, 4)));
  }
  return shape;
}

function drawCandidateTree() {
  const container = document.getElementById("tree"), width = getDrawingWidth(container);
  const left = width >= MIN_WIDTH_FOR_NAME_COLUMN ? NAME_COLUMN_WIDTH : 0, nodes = layoutNodes(width, left);
  const svgRoot = createSvgRoot(width, LEGEND_HEIGHT + report.candidateTree.rows.length * ROW_HEIGHT + 4, "Tree of candidates");
  const maxCount = report.candidateTree.edges.reduce((a, [, , count]) => Math.max(a, count), 1);
  const edges = createSvg("g", { stroke: MUTED_COLOR });
  for (const [parent, child, count] of report.candidateTree.edges) {
    edges.append(createSvg("line", {
      x1: nodes[parent].x, y1: nodes[parent].y, x2: nodes[child].x, y2: nodes[child].y,
      "stroke-width": Math.min(0.5 + 5 * Math.sqrt(count / maxCount), nodes[child].radius),
      "stroke-opacity": 0.12 + (0.4 * count) / nodes[child].size,
    }));
  }
  const legend = TRUST_CATEGORIES.flatMap(({ label, color }, index) => [
    createSvg("circle", { cx: 10 + 80 * index, cy: 12, r: 6, fill: color }),
    createSvg("text", { x: 20 + 80 * index, y: 16 }, label),
  ]);
  svgRoot.append(...legend, edges, ...createTreeRows(width, left), ...nodes.map(createTreeNode));
  svgRoot.addEventListener("click", (event) => {  // small circles are hard to hit on a touch screen
    const groupIndex = nodes[findNearestPoint(event, svgRoot, nodes)]?.groupIndex;
    if (groupIndex && !event.target.closest("[data-cluster], [data-candidate]")) openClusterDialog(...groupIndex);
  });
  container.replaceChildren(svgRoot);
}
