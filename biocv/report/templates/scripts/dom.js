// DOM and text helpers. User-supplied strings are inserted only as text nodes.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const TEXT_COLOR = "#22303c", MUTED_COLOR = "#5c6874", WARNING_COLOR = "#a85a0c", ACCENT_COLOR = "#1f5fa8";
const FONT_SIZE = 12, FONT_FAMILY = "Helvetica, Arial, sans-serif";
const PRINT_WIDTH = 660;

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function createHtml(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

function createSvg(tag, attributes = {}, ...children) {
  return populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

function createSvgRoot(width, height, description) {
  return createSvg("svg", {
    width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description,
    "font-size": FONT_SIZE, "font-family": FONT_FAMILY, fill: TEXT_COLOR,
  });
}

const measuringContext = document.createElement("canvas").getContext("2d");
measuringContext.font = `bold ${FONT_SIZE}px ${FONT_FAMILY}`;

function measureTextWidth(text) {
  return measuringContext.measureText(text).width;
}

// Long names often differ only at the end, so the middle is removed. XML forbids control characters.
function truncateMiddle(text, maxLength) {
  const characters = [...text.replace(/\p{Cc}/gu, " ")];
  if (characters.length <= maxLength) return characters.join("");
  const tailLength = Math.floor(0.4 * maxLength);
  return `${characters.slice(0, maxLength - tailLength - 1).join("")}…${characters.slice(-tailLength).join("")}`;
}

function capitaliseText(text) {
  return text[0].toUpperCase() + text.slice(1);
}

function formatCount(number) {
  return number.toLocaleString("en");
}

// Natural sort order, including decimals: 0.02, 0.1, 0.2, 10.
function compareTexts(a, b) {
  const [left, right] = [a, b].map((text) => text.split(/(\d+(?:\.\d+)?)/));
  for (let i = 0; i < Math.min(left.length, right.length); i++) {
    const isNumber = i % 2 === 1;
    const order = isNumber ? left[i] - right[i] : left[i].localeCompare(right[i], "en");
    if (order) return order;
  }
  return left.length - right.length;
}

// Delegate clicks: call `action` with the clicked element that matches `selector`.
function onClick(selector, action) {
  document.addEventListener("click", (event) => {
    const element = event.target.closest(selector);
    if (element) action(element);
  });
}

// A container in a hidden section has no width, and is drawn for print.
function getDrawingWidth(container) {
  return container.clientWidth || PRINT_WIDTH;
}

// Return the index of the point nearest to the pointer, or -1 if none is within 20 SVG units.
function findNearestPoint(event, svgRoot, points) {
  const pointer = new DOMPoint(event.clientX, event.clientY);
  const { x, y } = pointer.matrixTransform(svgRoot.getScreenCTM().inverse());
  let nearest = -1, minDistance = 20;
  points.forEach((point, index) => {
    const distance = Math.hypot(point.x - x, point.y - y);
    if (distance < minDistance) [nearest, minDistance] = [index, distance];
  });
  return nearest;
}
