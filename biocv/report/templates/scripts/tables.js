// Sorting of tables, their long lists, and cues for content that is scrolled out of view.

function compareCells(a, b, sign) {
  // Empty cells go last in either direction.
  if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
  if (a.dataset.value) return sign * (a.dataset.value - b.dataset.value);
  return sign * compareTexts(a.textContent, b.textContent);
}

onClick("th", (heading) => {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const body = heading.closest("table").tBodies[0];
  const getCell = (row) => row.cells[heading.cellIndex];
  body.replaceChildren(...[...body.rows].sort((a, b) => compareCells(getCell(a), getCell(b), sign)));
});

onClick(".expand", (button) => {
  const list = button.previousElementSibling;
  button.ariaExpanded = list.hidden;
  list.hidden = !list.hidden;
});

function updateScrollCue(container) {
  const cue = container.parentNode?.querySelector(":scope > .scroll-cue");
  const directions = [
    container.scrollWidth > container.clientWidth + 1 && "sideways →",
    container.scrollHeight > container.clientHeight + 1 && "down ↓",
  ].filter(Boolean);
  if (cue) cue.textContent = directions.length ? `Scroll ${directions.join(" and ")} for the rest` : "";
}

// The observer reports a container when it is resized, and when its section or table is opened.
const scrollObserver = new ResizeObserver((entries) => {
  requestAnimationFrame(() => entries.forEach(({ target }) => updateScrollCue(target)));
});

function updateScrollCues() {
  scrollObserver.disconnect();
  for (const container of document.querySelectorAll(".scroll")) scrollObserver.observe(container);
}
