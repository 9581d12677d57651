// The map: its two menus, points, labels and legend.

const labellingMenu = document.getElementById("labelling");
const coloringMenu = document.getElementById("coloring");
const mapContainer = document.getElementById("map"), legendToggle = document.getElementById("legend-toggle");
const MAX_MAP_LABELS = 40, MARGIN = 14, N_LAYERS = 11, MAX_COLLAPSED_ENTRIES = 12, FADED_OPACITY = 0.13;
const MAP_SPANS = [report.x, report.y].map((values) => values.reduce((a, b) => Math.max(a, b), 1));
const FULL_VIEWPORT = { zoom: 1, x: MAP_SPANS[0] / 2, y: MAP_SPANS[1] / 2 };  // centre, in map coordinates
const viewport = { ...FULL_VIEWPORT };
let coloring = null;

// Pixels per map unit, without zoom. It is the same on both axes.
function getMapScale(width, height) {
  return Math.min((width - 2 * MARGIN) / MAP_SPANS[0], (height - 2 * MARGIN) / MAP_SPANS[1]);
}

function projectPoints(width, height, { zoom, x: centreX, y: centreY } = FULL_VIEWPORT) {
  const scale = zoom * getMapScale(width, height);
  return report.x.map((value, i) => {
    const x = width / 2 + scale * (value - centreX), y = height / 2 - scale * (report.y[i] - centreY);
    return { x, y, isVisible: x >= 0 && x <= width && y >= 0 && y <= height };
  });
}

// A path of round line ends is much smaller than a circle per point. The colours are interleaved
// in several layers, so that no group occludes the others where they overlap.
function createPointLayers(points, { codes, groups, drawsHighestLast }, width, isFaded = () => false) {
  const paths = new Map();
  points.forEach(({ x, y, isVisible }, i) => {
    if (!isVisible || codes[i] === HIDDEN_CODE) return;
    let layer = codes[i] < 0 || drawsHighestLast ? 1 : 2 + (i % N_LAYERS);
    if (isFaded(i)) layer = 0;
    const order = layer * (groups.length + 1) + codes[i] + 1;
    if (!paths.has(order)) {
      paths.set(order, { stroke: groups[codes[i]]?.color ?? report.faintColor, d: "", ...(layer ? {} : { opacity: FADED_OPACITY }) });
    }
    paths.get(order).d += `M${x.toFixed(1)} ${y.toFixed(1)}h.01`;
  });
  const drawnCount = codes.filter((code) => code !== HIDDEN_CODE).length;
  const size = Math.min(Math.max((0.36 * width) / Math.sqrt(drawnCount), 1.6), 9);
  const layers = [...paths].sort(([a], [b]) => a - b);
  return createSvg("g", { class: "points", "stroke-width": size.toFixed(1), "stroke-linecap": "round" },
    ...layers.map(([, attributes]) => createSvg("path", attributes)));
}

function getGroupLink(labelling, code) {
  return labelling.groups[code].link ?? { "data-labelling": report.labellings.indexOf(labelling), "data-cluster": code };
}

function createMapLabels(points, labelling, width, height, isFaded) {
  const { codes, groups } = labelling, members = groups.map(() => []);
  codes.forEach((code, i) => points[i].isVisible && !isFaded(i) && members[code]?.push(points[i]));
  const visibleLabels = groups
    .map((group, code) => ({ group, code, text: truncateMiddle(group.label, 16) + (group.isUntrusted ? "?" : "") }))
    .filter(({ code, group }) => members[code].length && group.status !== "unassigned");
  const labels = visibleLabels
    .sort((a, b) => b.group.size - a.group.size)
    .slice(0, visibleLabels.length > MAX_MAP_LABELS ? width / 25 : MAX_MAP_LABELS)
    .map((label) => ({ ...label, width: measureTextWidth(label.text) + 9, anchor: findDensestPoint(members[label.code]) }));
  const positionedLabels = layoutLabels(labels, width, height);
  const leaderLines = positionedLabels.map(({ x, y, anchor }) =>
    createSvg("line", { x1: x, y1: y, x2: anchor.x, y2: anchor.y, stroke: MUTED_COLOR, "stroke-width": 0.7 }));
  return [...leaderLines, ...positionedLabels.map(({ group, code, text, x, y, width }) =>
    createSvg("g", { class: "label", ...getGroupLink(labelling, code) },
      createSvg("rect", {
        x: x - width / 2, y: y - LABEL_HEIGHT / 2, width, height: LABEL_HEIGHT, rx: 5,
        fill: "white", "fill-opacity": 0.85, stroke: group.isUntrusted ? WARNING_COLOR : "#c5ccd3",
      }),
      createSvg("text", { x, y: y + 4, "text-anchor": "middle", "font-weight": "bold",
        fill: group.isUntrusted ? WARNING_COLOR : TEXT_COLOR }, text)))];
}

function formatGroupName(group) {
  return group.name && group.name !== group.label ? `${group.label}: ${group.name}` : group.label;
}

// A cluster that the reference does not name is identified by its top two genes.
function formatTopGenes(group) {
  return group.genes && !group.name ? truncateMiddle(group.genes.split(", ", 2).join(", "), 30) : "";
}

function formatGrade(group) {
  if (!group.isUntrusted) return group.status === "trusted" ? group.grade : "";
  return group.grade === group.status ? group.grade : `${group.grade}, ${group.status}`;
}

function drawLegend() {
  const legend = document.getElementById("legend");
  const entries = coloring.groups.map((group, code) => {
    const children = [
      createHtml("i", { style: `background: ${group.color}` }),
      createHtml("span", { title: formatGroupName(group) },
        truncateMiddle(formatGroupName(group), 70), " ", createHtml("em", {}, formatTopGenes(group))),
      createHtml("small", { class: group.isUntrusted ? "warning" : "" }, formatGrade(group)),
    ];
    const isClickable = state.coloringKey === "cluster";
    return createHtml("li", {}, createHtml(isClickable ? "button" : "div", isClickable ? getGroupLink(state.labelling, code) : {}, ...children));
  });
  if (coloring.codes.includes(-1)) {
    entries.push(createHtml("li", {}, createHtml("div", {},
      createHtml("i", { style: `background: ${report.faintColor}` }), createHtml("span", {}, coloring.isScale ? "not measured" : "none"))));
  }
  legend.className = coloring.isScale ? "compact" : "";
  legend.replaceChildren(...entries);
  document.getElementById("legend-title").textContent = coloring.title;
  collapseLegend();
}

function collapseLegend() {
  const entries = [...document.getElementById("legend").children], isExpanded = legendToggle.ariaExpanded === "true";
  entries.forEach((entry, index) => { entry.hidden = !isExpanded && index >= MAX_COLLAPSED_ENTRIES; });
  legendToggle.hidden = entries.length <= MAX_COLLAPSED_ENTRIES;
  legendToggle.textContent = isExpanded ? "Show fewer" : `Show all ${entries.length}`;
}

function drawMapPoints() {
  const { labelling, node } = state, width = getDrawingWidth(mapContainer), height = Math.round(Math.min(0.9 * width, 440));
  const selectedCodes = node && state.coloringKey === "cluster" ? assignPointsToSubtrees([node]) : null;
  const isFaded = (i) => selectedCodes?.[i] === -1;
  const points = projectPoints(width, height, viewport), tooltip = createSvg("title");
  const description = [`Map of the ${report.noun} by ${labelling.name}`, coloring.title, selectedCodes && `${node.label} highlighted`];
  const svgRoot = createSvgRoot(width, height, description.filter(Boolean).join(". "));
  svgRoot.append(
    tooltip,
    createPointLayers(points, coloring, width * Math.sqrt(viewport.zoom), isFaded),
    ...createMapLabels(points, labelling, width, height, isFaded),
  );
  svgRoot.addEventListener("mousemove", (event) => {
    const point = findNearestPoint(event, svgRoot, points), group = labelling.groups[labelling.codes[point]];
    const cluster = group && `${labelling.clusterNoun} ${formatGroupName(group)}`;
    tooltip.textContent = [report.names?.[point], cluster].filter(Boolean).join(", ");
  });
  svgRoot.addEventListener("click", (event) => {
    const code = labelling.codes[findNearestPoint(event, svgRoot, points)];
    if (!(code >= 0) || event.target.closest(".label")) return;
    const link = getGroupLink(labelling, code);
    if ("data-node" in link) navigate({ node: link["data-node"] });
    else openClusterDialog(link["data-labelling"] ?? report.best, link["data-cluster"]);
  });
  mapContainer.classList.toggle("zoomed", viewport.zoom > 1);
  mapContainer.replaceChildren(svgRoot);
}

function updateMenus() {
  const index = report.labellings.indexOf(state.labelling);
  cutOption.remove();
  if (index < 0) labellingMenu.prepend(Object.assign(cutOption, { text: `Cut of the hierarchy: ${state.labelling.groups.length}` }));
  labellingMenu.value = index < 0 ? cutOption.value : index;
  for (const option of coloringMenu.options) option.disabled = !isColoringAvailable(option.value, state.labelling);
  coloringMenu.value = state.coloringKey;
}

function drawMap() {
  coloring = coloringOptions.get(state.coloringKey).build(state.labelling);
  updateMenus();
  drawMapPoints();
  drawLegend();
}

// The recommended labels are a cut of the hierarchy, so showing them resets the cut.
function getLabellingSelection(index) {
  return Number(index) === report.best ? { show: null, cut: null, node: null } : { show: index, node: null };
}

const cutOption = new Option("", "cut"), geneOptions = createHtml("optgroup", { label: "Marker genes" });
const isListedFirst = (index) => index === report.best || report.labellings[index].clusterNoun === "population";
const menuOrder = [...report.labellings.keys()].sort((a, b) => isListedFirst(b) - isListedFirst(a));
labellingMenu.append(...menuOrder.map((index) => {
  const { title, groups } = report.labellings[index];
  const count = groups.filter((group) => group.status !== "unassigned").length;
  return new Option(`${truncateMiddle(title, 44)}: ${count || "too many to show"}`, index);
}));
for (const [key, { label, isGene }] of coloringOptions) (isGene ? geneOptions : coloringMenu).append(new Option(truncateMiddle(label, 44), key));
if (geneIndices.size) coloringMenu.append(geneOptions);

labellingMenu.addEventListener("change", () => navigate(labellingMenu.value === cutOption.value ? {} : getLabellingSelection(labellingMenu.value)));
coloringMenu.addEventListener("change", () => navigate({ color: coloringMenu.value }));
legendToggle.addEventListener("click", () => {
  legendToggle.ariaExpanded = legendToggle.ariaExpanded !== "true";
  collapseLegend();
});
onClick("[data-candidate]", ({ dataset }) => navigateToMap(getLabellingSelection(dataset.candidate), labellingMenu));
onClick("[data-gene]", ({ dataset }) => navigateToMap({ color: `gene-${dataset.gene}` }, coloringMenu));
