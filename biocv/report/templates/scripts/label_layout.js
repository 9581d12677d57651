// Non-overlapping layout of the map's labels.

const LABEL_HEIGHT = 18, LABEL_SPACING = 2, MAX_DENSITY_SAMPLE_SIZE = 150;
const LABEL_DISTANCES = [0, 16, 26, 38];
const DIRECTIONS = [-2, 2, 0, 4, -1, -3, 1, 3].map((eighths) => (eighths * Math.PI) / 4);

function computeMedian(values) {
  return Float64Array.from(values).sort()[values.length >> 1];
}

// Return the member of highest kernel density. The mean of a bimodal cluster lies between its modes.
function findDensestPoint(members) {
  const step = Math.ceil(members.length / MAX_DENSITY_SAMPLE_SIZE), sample = members.filter((_, i) => i % step === 0);
  const computeDistances = (from) => sample.map((point) => Math.hypot(point.x - from.x, point.y - from.y));
  const densities = sample.map((point) => computeDistances(point).reduce((sum, d) => sum + 1 / (1 + (d / 30) ** 2), 0));
  const anchor = sample[densities.indexOf(Math.max(...densities))];
  return { ...anchor, radius: computeMedian(computeDistances(anchor)) };
}

function areOverlapping(a, b) {
  return Math.abs(a.x - b.x) < (a.width + b.width) / 2 + LABEL_SPACING
    && Math.abs(a.y - b.y) < LABEL_HEIGHT + LABEL_SPACING;
}

// Greedily assign each label its nearest free position. A label without one is omitted.
function layoutLabels(labels, width, height) {
  const positionedLabels = [];
  for (const label of labels) {
    const occludesCluster = label.anchor.radius < LABEL_HEIGHT / 2;
    const freeBox = LABEL_DISTANCES.slice(occludesCluster ? 1 : 0)
      .flatMap((distance) => DIRECTIONS.map((angle) => ({
        ...label,
        x: clampPosition(label.anchor.x + distance * Math.cos(angle), label.width / 2 + 1, width),
        y: clampPosition(label.anchor.y + distance * Math.sin(angle), LABEL_HEIGHT / 2 + 1, height),
      })))
      .find((box) => !positionedLabels.some((other) => areOverlapping(box, other)));
    if (freeBox) positionedLabels.push(freeBox);
  }
  return positionedLabels;
}

function clampPosition(position, margin, length) {
  return Math.min(Math.max(position, margin), length - margin);
}
