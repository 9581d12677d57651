// One search over the clusters, subclusters, candidates, genes, samples and terms.

const MAX_SEARCH_RESULTS = 40, MAX_CLUSTERS_PER_NAME = 5;
const searchBox = document.getElementById("search"), searchResults = document.getElementById("search-results");
// Columns whose values lead to the cluster of their row, and how each relates to that cluster.
const SEARCHED_COLUMNS = [
  ["members", ["member", "symbol"], `${singularNoun} of`],
  ["enrichment", ["title", "term"], "term enriched in"],
  ["composition", ["level"], "group found in"],
];
let searchEntries = null;

function* iterTableEntries(name, keys, relation) {
  const table = document.querySelector(`#${name}-table table`);
  if (!table) return;
  const headings = [...table.tHead.rows[0].cells], getColumn = (key) => headings.findIndex(({ dataset }) => dataset.key === key);
  const columns = keys.map(getColumn).filter((column) => column >= 0), shareColumn = getColumn("share");
  const getShare = (row) => row.cells[shareColumn]?.dataset.value ?? 0;
  for (const row of [...table.tBodies[0].rows].sort((a, b) => getShare(b) - getShare(a))) {
    const names = columns.map((column) => row.cells[column].textContent), code = row.querySelector("[data-cluster]")?.dataset.cluster;
    if (code) yield createClusterEntry([...new Set(names)], relation, code);
  }
}

function createClusterEntry(names, relation, code) {
  return { names, detail: `${relation} ${report.clusterNoun} ${formatGroupName(recommendedGroups[code])}`, link: { "data-cluster": code } };
}

function* iterSearchEntries() {
  for (const [code, { label, name, size }] of recommendedGroups.entries()) {
    const names = [...new Set([label, name].filter(Boolean))];
    yield { names, alias: `${report.clusterNoun} ${label}`, detail: `${report.clusterNoun} of ${formatCount(size)} ${report.noun}`, link: { "data-cluster": code } };
  }
  for (const [name, index] of geneIndices) yield { names: [name], detail: "colour the map by this gene", link: { "data-gene": index } };
  const markers = report.markerGenes.flatMap((genes, code) => genes.map((gene, rank) => ({ gene, rank, code })));
  for (const { gene, rank, code } of markers.sort((a, b) => a.rank - b.rank)) yield createClusterEntry([gene], `marker ${rank + 1} of`, code);
  for (const columns of SEARCHED_COLUMNS) yield* iterTableEntries(...columns);
  for (const { label, size, index, genes, isCluster } of nodes) {
    const link = { "data-node": index };
    if (!isCluster) yield { names: [label], detail: `node of ${formatCount(size)} ${report.noun}`, link };
    for (const gene of genes ? genes.split(", ") : []) yield { names: [gene], detail: `higher in node ${label} than in its sibling`, link };
  }
  for (const [index, { name }] of report.labellings.entries()) yield { names: [name], detail: "show on the map", link: { "data-candidate": index } };
}

// Exact matches come first, then prefixes, then substrings.
function findSearchMatches(query) {
  searchEntries ??= [...iterSearchEntries()];
  const matchesByRank = [[], [], []], counts = new Map();
  for (const entry of searchEntries) {
    entry.keys ??= entry.names.map((name) => name.toLowerCase());
    const isExact = entry.keys.includes(query) || entry.alias?.toLowerCase() === query;
    if (!isExact && !entry.keys.some((key) => key.includes(query))) continue;
    const count = counts.set(entry.keys[0], (counts.get(entry.keys[0]) ?? 0) + 1).get(entry.keys[0]);
    if (isExact) matchesByRank[0].push(entry);
    else if (count <= MAX_CLUSTERS_PER_NAME) matchesByRank[entry.keys.some((key) => key.startsWith(query)) ? 1 : 2].push(entry);
  }
  return matchesByRank.flat();
}

function drawSearchResults() {
  const query = searchBox.value.trim().toLowerCase(), matches = query ? findSearchMatches(query) : [];
  searchResults.hidden = !query;
  searchResults.replaceChildren(...matches.slice(0, MAX_SEARCH_RESULTS).map(({ names, detail, link }) =>
    createHtml("button", link, createHtml("b", {}, truncateMiddle(names.join(": "), 90)), " ", createHtml("small", {}, truncateMiddle(detail, 90)))));
  let note = matches.length > MAX_SEARCH_RESULTS ? `${formatCount(matches.length - MAX_SEARCH_RESULTS)} more: type more of the name.` : "";
  if (!matches.length) note = `Nothing in this report matches.${report.noun === "genes" ? "" : " Of the genes, it holds only markers."}`;
  if (note) searchResults.append(createHtml("p", { class: "caption" }, note));
}

for (const type of ["input", "click"]) searchBox.addEventListener(type, drawSearchResults);
searchBox.parentNode.addEventListener("keydown", (event) => {
  const controls = [searchBox, ...searchResults.querySelectorAll("button")], step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    searchResults.hidden = !searchBox.value.trim();
    controls.at((controls.indexOf(event.target) + step) % controls.length).focus();
  } else if (event.key === "Enter" && event.target === searchBox) {
    controls[1]?.click();
  } else if (event.key === "Escape" && !searchResults.hidden) {
    searchBox.focus();
    searchResults.hidden = true;
  } else {
    return;
  }
  event.preventDefault();
});

// This precedes the link's own action, so that a dialog returns the focus to the box.
document.addEventListener("click", ({ target }) => {
  if (searchResults.contains(target)) searchBox.focus();
  if (target !== searchBox) searchResults.hidden = true;
}, { capture: true });
