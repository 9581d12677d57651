// The dialog of one cluster. Its tables are copies of the page's tables, filtered to its rows.

const dialog = document.getElementById("cluster-dialog");
const dialogBody = document.getElementById("cluster-dialog-body");
const DIALOG_TABLE_ORDER = ["enrichment", "markers", "composition", "members"];
const dialogTitle = document.getElementById("cluster-dialog-title");

function wrapWithSaveButton(name, svgRoot) {
  const save = createHtml("button", { type: "button", class: "tool", "data-save": "svg" }, "SVG");
  return createHtml("div", { class: "drawing", "data-name": name }, save, svgRoot);
}

function createLocatorMap(labelling, code, width) {
  const height = 190, svgRoot = createSvgRoot(width, height, "Location on the map");
  const codes = labelling.codes.map((other) => (other === code ? 0 : -1));
  svgRoot.append(createPointLayers(projectPoints(width, height), { codes, groups: [{ color: ACCENT_COLOR }] }, 2 * height));
  return wrapWithSaveButton("location", svgRoot);
}

function createProfilePlot(code, width) {
  const { samples, means } = report.profiles, values = means[code], height = 150, left = 26;
  const yLimit = Math.ceil(Math.max(1, ...values.map(Math.abs)));
  const x = (i) => left + (i * (width - left - 4)) / Math.max(values.length - 1, 1);
  const y = (value) => 66 - (56 * value) / yLimit;
  const svgRoot = createSvgRoot(width, height, "Mean profile over the samples");
  for (const tick of [-yLimit, 0, yLimit]) {
    svgRoot.append(
      createSvg("line", { x1: left, x2: width, y1: y(tick), y2: y(tick), stroke: report.faintColor }),
      createSvg("text", { x: left - 5, y: y(tick) + 4, "text-anchor": "end" }, tick),
    );
  }
  const points = values.map((value, i) => `${x(i).toFixed(1)},${y(value).toFixed(1)}`).join(" ");
  svgRoot.append(
    createSvg("polyline", { points, fill: "none", stroke: ACCENT_COLOR, "stroke-width": 1.4 }),
    createSvg("text", { x: left, y: height - 6 }, truncateMiddle(samples[0], 18)),
    createSvg("text", { x: width, y: height - 6, "text-anchor": "end" }, truncateMiddle(samples.at(-1), 18)),
  );
  const order = [...values.keys()].sort((a, b) => values[b] - values[a]);
  const formatSamples = (indices) => indices.map((i) => samples[i]).join(", ");
  const caption = `The mean of its genes in each sample, in standard deviations. It is highest in ${
    formatSamples(order.slice(0, 3))}, and lowest in ${formatSamples(order.slice(-3).reverse())}.`;
  return [createHtml("h3", {}, "Profile"), createHtml("p", { class: "caption" }, caption), wrapWithSaveButton("profile", svgRoot)];
}

function createNearestClusterLink(labelling, code) {
  const group = labelling.groups[code], genes = formatTopGenes(group);
  return createHtml("button", { class: "link", ...getGroupLink(labelling, code) }, formatGroupName(group), genes && ` (${genes})`);
}

function createAttributeList(labelling, group) {
  const rows = group.attributes.map((text, index) => {
    const [key, heading, description] = report.attributes[index];
    const value = key === "weakest_with" && group.nearest >= 0 ? createNearestClusterLink(labelling, group.nearest) : text;
    return value && createHtml("div", {},
      createHtml("dt", {}, heading),
      createHtml("dd", {}, createHtml("b", {}, value), createHtml("small", {}, description)));
  });
  return createHtml("dl", { class: "attributes" }, ...rows.filter(Boolean));
}

function createOverlapLinks(group) {
  const chips = group.overlaps.map(([code, count]) =>
    createHtml("button", { class: "chip", "data-cluster": code },
      `${truncateMiddle(formatGroupName(recommendedGroups[code]), 36)} (${formatCount(count)})`));
  return [
    createHtml("h3", {}, `Its ${report.noun} in the recommended ${report.clusterNoun}s`),
    createHtml("p", { class: "caption" }, `Open one for its genes, make-up and boundaries. The number of ${report.noun} is in brackets.`),
    createHtml("p", { class: "chips" }, ...chips),
  ];
}

// Remove the cell that names cluster `code` from each row. A row about a pair keeps the other one.
function removeOwnClusterCells(table, code) {
  const headings = [...table.tHead.rows[0].cells], body = table.tBodies[0];
  headings.find(({ dataset }) => dataset.key === "cluster").remove();
  for (const row of [...body.rows]) {
    row.querySelector(`[data-cluster="${code}"]`).parentNode.remove();
    if (row.dataset.clusters.includes(" ") && row.cells[0].querySelector(`[data-cluster="${recommendedGroups[code].nearest}"]`)) row.className = "best";
  }
  body.prepend(...body.querySelectorAll(".best"));
}

function extractClusterTable(source, code) {
  const rows = source.querySelectorAll(`tr[data-clusters~="${code}"]`);
  if (!rows.length) return [];
  const body = createHtml("tbody");
  for (const row of rows) body.append(row.cloneNode(true));
  const clonePart = (selector) => source.querySelector(selector).cloneNode(true);
  const table = createHtml("table", {}, clonePart("thead"), body);
  removeOwnClusterCells(table, code);
  const nearestNote = `The marked boundary, with its nearest ${report.clusterNoun}, gives it its grade.`;
  return [createHtml("section", { class: "tabular", "data-name": source.querySelector(".tabular").dataset.name },
    clonePart("[data-save]"),
    createHtml("h3", {}, source.dataset.dialogTitle),
    source.id === "boundaries-table" && body.querySelector(".best") ? createHtml("p", { class: "caption" }, nearestNote) : "",
    createHtml("p", { class: "scroll-cue" }),
    createHtml("div", { class: "scroll rows", tabindex: 0 }, table),
    clonePart(".column-key"))];
}

function extractClusterTables(code) {
  const first = DIALOG_TABLE_ORDER.map((name) => document.querySelector(`#${name}-table[data-dialog-title]`));
  const sources = new Set([...first.filter(Boolean), ...document.querySelectorAll("[data-dialog-title]")]);
  return [...sources].flatMap((source) => extractClusterTable(source, code));
}

function drawClusterDialog() {
  if (!state.dialogGroup) return dialog.close();
  const { index, code } = state.dialogGroup, labelling = report.labellings[index], group = labelling.groups[code];
  const isBest = index === report.best, node = isBest && nodes.find((node) => node.isCluster && node.cluster === code);
  dialogTitle.textContent = `${capitaliseText(labelling.clusterNoun)} ${formatGroupName(group)}`;
  if (dialogBody.contains(document.activeElement)) dialogTitle.focus();
  if (!dialog.open) dialog.showModal();
  dialogBody.replaceChildren();
  const width = dialogBody.clientWidth;
  if (labelling.clusterNoun !== "population") {
    const treeLink = node ? [" · ", createHtml("button", { class: "link", "data-node": node.index }, "Show it in the hierarchy")] : [];
    dialogBody.append(createHtml("p", { class: "caption" }, `In ${labelling.title}`, ...treeLink));
  }
  dialogBody.append(
    createHtml("p", { class: group.isUntrusted ? "sentence warning" : "sentence" }, group.sentence),
    createHtml("div", { class: "summary" }, createAttributeList(labelling, group), createLocatorMap(labelling, code, 220)),
  );
  if (isBest && report.profiles) dialogBody.append(...createProfilePlot(code, width));
  dialogBody.append(...(isBest ? extractClusterTables(code) : createOverlapLinks(group)));
  dialog.scrollTop = 0;
  updateScrollCues();
}

function openClusterDialog(index, code, options = {}) {
  navigate({ cluster: [index, code].join(INDEX_SEPARATOR) }, options);
}

function closeClusterDialog() {
  navigate({ cluster: null });
}

onClick("[data-cluster]", ({ dataset }) => openClusterDialog(dataset.labelling ?? report.best, dataset.cluster));
onClick("[data-step]", ({ dataset }) => {
  const { index, code } = state.dialogGroup, count = report.labellings[index].groups.length;
  openClusterDialog(index, (code + Number(dataset.step) + count) % count, { replace: true });
});
onClick("[data-close]", closeClusterDialog);
dialog.addEventListener("cancel", closeClusterDialog);
dialog.addEventListener("click", (event) => {
  if (event.target === dialog && event.clientX < dialog.getBoundingClientRect().left) closeClusterDialog();
});
