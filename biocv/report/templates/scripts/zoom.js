// Zoom and pan of the map: by its buttons, Ctrl and the wheel, two fingers, and dragging.

const MAX_ZOOM = 64, MIN_DRAG_PIXELS = 5, WHEEL_PIXELS_PER_DOUBLING = 150, ZOOMED_FILL = 0.7;
const activePointers = new Map();
let dragDistance = 0, pendingFrame = 0;

function setViewport(zoom, x, y) {
  const clamp = (value, span) => Math.min(Math.max(value, span / (2 * zoom)), span - span / (2 * zoom));
  Object.assign(viewport, { zoom, x: clamp(x, MAP_SPANS[0]), y: clamp(y, MAP_SPANS[1]) });
  cancelAnimationFrame(pendingFrame);
  pendingFrame = requestAnimationFrame(drawMapPoints);
}

// Scale by `factor` about the client point `origin`, and then translate by `shift` pixels.
function transformViewport(factor, origin = null, shift = { x: 0, y: 0 }) {
  const box = mapContainer.querySelector("svg").getBoundingClientRect(), scale = getMapScale(box.width, box.height);
  const zoom = Math.min(Math.max(viewport.zoom * factor, 1), MAX_ZOOM);
  const [dx, dy] = origin ? [origin.x - box.left - box.width / 2, origin.y - box.top - box.height / 2] : [0, 0];
  setViewport(zoom,
    viewport.x + (dx / viewport.zoom - (dx + shift.x) / zoom) / scale,
    viewport.y - (dy / viewport.zoom - (dy + shift.y) / zoom) / scale);
}

// Fit the central 96% of the node's points on each axis, since a few may lie far from the others.
function zoomToNode(node) {
  const codes = assignPointsToSubtrees([node]);
  if (!codes.includes(0)) return;
  const [[left, right], [bottom, top]] = [report.x, report.y].map((values) => {
    const sorted = Float64Array.from(values.filter((_, i) => codes[i] === 0)).sort(), skipped = Math.floor(0.02 * sorted.length);
    return [sorted[skipped], sorted.at(-1 - skipped)];
  });
  const zoom = ZOOMED_FILL * Math.min(MAP_SPANS[0] / (right - left), MAP_SPANS[1] / (top - bottom));
  setViewport(Math.min(Math.max(zoom, 1), MAX_ZOOM), (left + right) / 2, (bottom + top) / 2);
}

onClick("[data-zoom]", ({ dataset }) => transformViewport(Number(dataset.zoom)));
onClick("[data-zoom-to]", ({ dataset }) => zoomToNode(nodes[dataset.zoomTo]));

mapContainer.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;  // the plain wheel scrolls the page
  event.preventDefault();
  transformViewport(2 ** (-event.deltaY / WHEEL_PIXELS_PER_DOUBLING), event);
}, { passive: false });

mapContainer.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  activePointers.set(event.pointerId, { x: event.x, y: event.y });
  dragDistance = 0;
});

addEventListener("pointermove", (event) => {
  const previous = activePointers.get(event.pointerId), current = { x: event.x, y: event.y };
  if (!previous) return;
  const other = [...activePointers.values()].find((pointer) => pointer !== previous);
  const measureDistance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
  activePointers.set(event.pointerId, current);
  dragDistance += measureDistance(current, previous);
  if (dragDistance < MIN_DRAG_PIXELS) return;
  mapContainer.setPointerCapture(event.pointerId);  // redrawing removes the element under the pointer
  if (other) transformViewport(measureDistance(current, other) / Math.max(measureDistance(previous, other), 1), other);
  else if (viewport.zoom > 1) transformViewport(1, null, { x: current.x - previous.x, y: current.y - previous.y });
});

for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => activePointers.delete(event.pointerId));

// A drag ends in a click, which must not open a cluster.
mapContainer.addEventListener("click", (event) => {
  if (dragDistance >= MIN_DRAG_PIXELS) event.stopPropagation();
}, { capture: true });
