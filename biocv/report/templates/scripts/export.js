// Export of figures and tables, and copying to the clipboard.

const FORMULA_PATTERN = /^(?![-+]?\d+(\.\d+)?$)['\s]*[-=+@]/;  // text that a spreadsheet would evaluate
const MAX_FILE_NAME_PART_LENGTH = 60, MIN_EXPORT_WIDTH = 360;

// Name a file after the report, the cluster of an open dialog, and `content`.
function listExportSubjects(container, content) {
  return [document.querySelector("h1").textContent, dialog.contains(container) && dialogTitle.textContent, ...content].filter(Boolean);
}

function downloadText(subjects, extension, type, text) {
  const parts = subjects.map((subject) => (subject.match(/[\p{L}\p{N}.]+/gu) ?? []).join("-").slice(0, MAX_FILE_NAME_PART_LENGTH));
  const href = URL.createObjectURL(new Blob([text], { type }));
  createHtml("a", { href, download: `${parts.filter(Boolean).join("_")}.${extension}` }).click();
}

function formatCsvField(cell) {
  if (cell.dataset.value) return String(Number(cell.dataset.value));
  const text = (cell.querySelector("small") ? cell.firstChild : cell).textContent;  // without a link's hint
  return text && `"${FORMULA_PATTERN.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

onClick('[data-save="csv"]', (button) => {
  const container = button.closest(".tabular");
  const lines = [...container.querySelector("table").rows].map((row) => [...row.cells].map(formatCsvField).join(","));
  // Excel detects UTF-8 only with a byte-order mark.
  downloadText(listExportSubjects(container, [container.dataset.name]), "csv", "text/csv", `\ufeff${lines.join("\n")}\n`);
});

// On the page the map's legend is a list of buttons. The exported SVG draws it below the map.
function cloneWithLegend(map) {
  const entries = [...document.querySelectorAll("#legend li")].map((entry) => ({
    color: entry.querySelector("i").style.background,
    text: [...entry.querySelectorAll("span, small")].map((part) => part.textContent.trim()).filter(Boolean).join(" · "),
  }));
  const columnWidth = 28 + Math.max(0, ...entries.map(({ text }) => measureTextWidth(text)));
  const width = Math.max(map.width.baseVal.value, columnWidth), top = map.height.baseVal.value;
  const nColumns = Math.floor(width / columnWidth), nRows = Math.ceil(entries.length / nColumns);
  const combined = createSvgRoot(width, top + (nRows + 1) * LABEL_HEIGHT, map.getAttribute("aria-label"));
  combined.append(...map.cloneNode(true).children);
  entries.forEach(({ color, text }, index) => {
    const x = 10 + columnWidth * Math.floor(index / nRows), y = top + LABEL_HEIGHT * (1 + (index % nRows));
    combined.append(createSvg("circle", { cx: x, cy: y - 4, r: 5, fill: color }), createSvg("text", { x: x + 10, y }, text));
  });
  return combined;
}

function wrapText(text, width) {
  const lines = [];
  for (const word of truncateMiddle(text, 1000).split(" ")) {
    if (lines.length && measureTextWidth(`${lines.at(-1)} ${word}`) <= width) lines[lines.length - 1] += ` ${word}`;
    else lines.push(word);
  }
  return lines;
}

// Return `figure` below a heading of `texts`, so that the file says what it shows.
function addHeading(figure, figureWidth, figureHeight, texts) {
  const width = Math.max(figureWidth, MIN_EXPORT_WIDTH);
  const lines = texts.flatMap((text, index) => wrapText(text, width - 16).map((line) => ({ line, isTitle: index === 0 })));
  const top = LABEL_HEIGHT * (lines.length + 0.6), combined = createSvgRoot(width, top + figureHeight, truncateMiddle(texts.join(". "), 1000));
  combined.append(
    createSvg("rect", { width, height: top + figureHeight, fill: "white" }),
    ...lines.map(({ line, isTitle }, index) =>
      createSvg("text", { x: 8, y: LABEL_HEIGHT * (index + 1), "font-weight": isTitle ? "bold" : "normal" }, line)),
    populateElement(figure, { y: top, width: figureWidth, height: figureHeight }, []),
  );
  return combined;
}

// Return a copy of the container's figure, its size, and the texts that name and describe it.
function copyFigure(container) {
  const image = container.querySelector("img"), name = container.dataset.name;
  if (image) {
    const text = new TextDecoder().decode(Uint8Array.from(atob(image.src.split(",")[1]), (character) => character.charCodeAt(0)));
    const heading = container.closest("figure").querySelector("h3").textContent, isPanel = container.parentNode.matches(".panels");
    return {
      figure: new DOMParser().parseFromString(text, "image/svg+xml").documentElement,
      size: ["width", "height"].map((side) => Number(image.getAttribute(side))),
      names: [heading, isPanel && image.alt],
      description: `${heading}. Labels: ${report.labellings[report.best].title}`,
    };
  }
  const svgRoot = container.querySelector("svg"), figure = name === "map" ? cloneWithLegend(svgRoot) : svgRoot.cloneNode(true);
  const description = svgRoot.getAttribute("aria-label");
  for (const element of figure.querySelectorAll(":scope > title, [data-toggle]")) element.remove();
  figure.removeAttribute("aria-label");
  const names = name === "map" ? [name, state.labelling.name, coloringMenu.selectedOptions[0].text] : [description];
  return { figure, size: [figure.width.baseVal.value, figure.height.baseVal.value], names, description };
}

onClick('[data-save="svg"]', (button) => {
  const container = button.closest(".drawing"), { figure, size, names, description } = copyFigure(container);
  const exported = addHeading(figure, ...size, listExportSubjects(container, [description]));
  downloadText(listExportSubjects(container, names), "svg", "image/svg+xml", new XMLSerializer().serializeToString(exported));
});

onClick("[data-copy]", async (button) => {
  const source = button.parentNode.querySelector(".copied");
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.innerText);
    button.textContent = "Copied";
  } catch {  // a page that is served without TLS has no clipboard, and a browser may deny access
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected: press Ctrl+C";
  }
});
