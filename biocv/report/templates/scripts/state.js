// The state of the page. It is held in the URL fragment, so that Back, Forward and reload restore it.
//
//   view     id of the section
//   show     index of the labelling on the map; by default the cut of the hierarchy
//   color    key of the colouring
//   cut      indices of the nodes that are split or merged, relative to the recommended cut
//   node     index of the selected node
//   cluster  indices of the labelling and of the group in the dialog

const INDEX_SEPARATOR = ".";
let state = {};

function parseIndex(text, length) {
  return /^\d+$/.test(text) && Number(text) < length ? Number(text) : null;
}

function readState() {
  const parameters = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const [labellingText, codeText] = (parameters.cluster ?? "").split(INDEX_SEPARATOR);
  const index = parseIndex(labellingText, report.labellings.length);
  const code = parseIndex(codeText, report.labellings[index]?.groups.length);
  const splitNodes = parseCut(parameters.cut ?? "");
  const labelling = report.labellings[parseIndex(parameters.show, report.labellings.length)] ?? buildCutLabelling(splitNodes);
  return {
    parameters,
    view: document.getElementById(parameters.view)?.matches(".view") ? parameters.view : "overview",
    splitNodes,
    labelling,
    coloringKey: resolveColoringKey(parameters.color, labelling),
    node: nodes[parseIndex(parameters.node, nodes.length)] ?? null,
    dialogGroup: code === null ? null : { index, code },
  };
}

// Apply `changes` to the parameters; null removes one.
function navigate(changes, { replace = false } = {}) {
  const entries = Object.entries({ ...state.parameters, ...changes }).filter(([, value]) => value !== null && value !== "");
  const url = new URL(`#${new URLSearchParams(entries)}`, location.href);
  if (url.hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", url);
  renderPage();
}

// Navigate to the map from anywhere in the report.
function navigateToMap(changes, focusTarget) {
  navigate({ view: null, cluster: null, ...changes });
  document.getElementById("explorer").scrollIntoView();
  focusTarget.focus({ preventScroll: true });
}
