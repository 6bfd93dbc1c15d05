// The strip that shows everything at once, with calls that overlap in lanes side by side.

const BANDS = {
  turn: "Turns", model: "Model", tool: "Tools", wait: "Waiting",
  agent: "Sub-agents", compaction: "Compaction",
};
const MAX_LANES = 5;
const LANE_PX = 7;
const BAND_PX = 14;

class Overview {
  /** `jump` is called with the place on the axis that the user points at. */
  constructor(rows, axis, jump) {
    this.axis = axis;
    this.strip = byId("strip");
    this.marks = rows.filter((row) => row.kind === "event" && isTrouble(row));
    this.bands = Object.keys(BANDS)
      .map((kind) => packed(kind, rows.filter((row) => row.kind === kind)))
      .filter((band) => band.rows.length);
    for (const band of this.bands) {
      const label = element("li", band.kind, BANDS[band.kind]);
      label.style.height = `${band.height}px`;
      byId("lanes").append(label);
    }
    const point = (event) => {
      const box = this.strip.getBoundingClientRect();
      if (event.buttons === 1) jump(((event.clientX - box.left) / box.width) * axis.length);
    };
    this.strip.addEventListener("pointerdown", point);
    this.strip.addEventListener("pointermove", point);
    // Leave the keyboard focus on the waterfall, where `jump` has put it.
    this.strip.addEventListener("mousedown", (event) => event.preventDefault());
    new ResizeObserver(() => this.draw()).observe(this.strip);
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.strip;
    const canvas = this.strip.querySelector("canvas");
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const hues = huesOf([...Object.keys(BANDS), "error", "denied"]);
    const scale = (width - 2) / this.axis.length;
    const paint = (row, top, tall) => {
      pen.globalAlpha = row.matches ? 1 : 0.15;
      pen.fillStyle = hues[isTrouble(row) ? row.status : row.kind];
      const least = isTrouble(row) ? 3 : 1.5;
      pen.fillRect(row.from * scale, top, Math.max((row.to - row.from) * scale - 0.5, least), tall);
    };
    // Errors and denials are drawn last, so that no neighbour hides one.
    for (const trouble of [false, true]) {
      let top = 0;
      for (const band of this.bands) {
        const tall = (band.height - 4) / band.lanes;
        for (const row of band.rows) {
          if (isTrouble(row) === trouble) paint(row, top + 2 + row.lane * tall, tall - 1);
        }
        top += band.height;
      }
    }
    for (const row of this.marks) paint(row, 0, 3);
  }

  /** Frame the part of the axis that the waterfall shows. */
  frame(from, to) {
    const [left, right] = [from, to].map((x) => Math.min(Math.max(x / this.axis.length, 0), 1));
    Object.assign(byId("window").style, { left: percent(left), width: percent(right - left) });
  }
}

/** Put each row in the first lane that is free. */
function packed(kind, rows) {
  const busyUntil = [];
  for (const row of rows.sort((a, b) => a.from - b.from)) {
    const free = busyUntil.findIndex((end) => end <= row.from);
    row.lane = Math.min(free < 0 ? busyUntil.length : free, MAX_LANES - 1);
    busyUntil[row.lane] = Math.max(busyUntil[row.lane] ?? 0, row.to);
  }
  const lanes = busyUntil.length;
  return { kind, rows, lanes, height: Math.max(BAND_PX, lanes * LANE_PX + 4) };
}

/** A canvas cannot read the theme's colours, so an element is asked for each. */
function huesOf(names) {
  const probe = document.body.appendChild(element("span"));
  const hues = names.map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return Object.fromEntries(hues);
}
