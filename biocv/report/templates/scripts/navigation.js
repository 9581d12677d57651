// Render the page from its state, and keep the keyboard focus on something visible.

function haveParametersChanged(previous, ...names) {
  return !previous.parameters || names.some((name) => previous.parameters[name] !== state.parameters[name]);
}

function drawView() {
  for (const view of document.querySelectorAll(".view")) view.hidden = view.id !== state.view;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#view=${state.view}` ? "page" : null;
}

function drawFigures() {
  drawMap();
  if (report.hierarchy) drawHierarchy();
  updateScrollCues();
}

// Return a function that focuses the current control again, or its redrawn copy, or its region.
function captureFocus() {
  const element = document.activeElement, regionId = element.parentElement?.closest("[id][tabindex='-1']")?.id;
  return () => {
    const isUsable = (target) => target && target !== document.body && target.checkVisibility();
    if (element === document.body || isUsable(document.activeElement)) return;
    [document.getElementById(element.id), document.getElementById(regionId), getViewHeading()].find(isUsable).focus({ preventScroll: true });
  };
}

function getViewHeading() {
  const view = document.getElementById(state.view);
  return view.querySelector(":scope > h2") ?? view;
}

function renderPage() {
  const previous = state, restoreFocus = captureFocus();
  state = readState();
  if (previous.view !== state.view) {
    drawView();
    if (previous.view) scrollTo(0, 0);
    if (report.candidateTree) drawCandidateTree();
  }
  if (haveParametersChanged(previous, "view", "show", "color", "cut", "node")) drawFigures();
  if (haveParametersChanged(previous, "cluster")) drawClusterDialog();
  restoreFocus();
}

document.querySelector("nav").addEventListener("click", (event) => {
  if (!event.target.hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigate({ view: event.target.hash.replace("#view=", "") });
  getViewHeading().focus({ preventScroll: true });
});

document.addEventListener("keydown", (event) => {
  if (!["Enter", " "].includes(event.key) || !event.target.matches('[role="button"]')) return;
  event.preventDefault();
  event.target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
});

let drawnWidth = innerWidth;  // a phone also fires `resize` when its address bar slides away
addEventListener("resize", () => {
  if (innerWidth === drawnWidth) return;
  drawnWidth = innerWidth;
  const restoreFocus = captureFocus();
  drawFigures();
  if (report.candidateTree) drawCandidateTree();
  restoreFocus();
});
addEventListener("popstate", renderPage);
addEventListener("pageshow", updateMenus);  // a browser may restore stale values of the menus
renderPage();
