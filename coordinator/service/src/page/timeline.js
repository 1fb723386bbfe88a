// Draws steps on a canvas: a band for each worker, and in it a lane for each step that ran at once.

const AXIS = 20;
const LABELS = 170;
const BAND_GAP = 6;
const MAX_LANES = 200;
// Later tones are painted over earlier ones.
const TONES = ["read", "change", "running", "critical", "failed"];

class Timeline {
  // `onPoint` is told the step under the pointer, if any.
  constructor(onPoint) {
    this.canvas = element("canvas", { role: "img", ariaLabel: "The steps of each worker over time" });
    this.bands = [];
    this.zoom = null;
    this.canvas.onmousemove = (event) => onPoint(this.stepAt(event.offsetX, event.offsetY));
    this.canvas.onmousedown = (event) => (this.dragFrom = event.offsetX);
    this.canvas.onmouseup = (event) => {
      if (!(Math.abs(event.offsetX - this.dragFrom) > 4)) return;
      this.zoom = [this.dragFrom, event.offsetX].map((x) => this.timeAt(x)).sort((a, b) => a - b);
      this.draw();
    };
    this.canvas.ondblclick = () => {
      this.zoom = null;
      this.draw();
    };
    new ResizeObserver(() => this.bands.length && this.draw()).observe(this.canvas);
  }

  // `steps` are in the order in which they began.
  arrange(steps) {
    const bands = new Map();
    this.whole = [steps[0]?.began ?? 0, steps.reduce((last, step) => Math.max(last, step.ended), 0)];
    for (const step of steps) {
      if (!bands.has(step.worker)) bands.set(step.worker, { worker: step.worker, lanes: [] });
      const { lanes } = bands.get(step.worker);
      const free = lanes.find((lane) => lane.at(-1).ended <= step.began);
      if (free) free.push(step);
      else if (lanes.length < MAX_LANES) lanes.push([step]);
      else lanes[step.began % MAX_LANES].push(step);
    }
    this.bands = [...bands.values()].sort((a, b) => a.worker.localeCompare(b.worker, "en", { numeric: true }));
    const lanes = this.bands.reduce((sum, band) => sum + band.lanes.length, 0);
    this.pitch = Math.max(1, Math.min(16, Math.floor(360 / lanes)));
    this.height = AXIS;
    for (const band of this.bands) {
      band.top = this.height;
      band.height = Math.max(16, band.lanes.length * this.pitch);
      this.height += band.height + BAND_GAP;
    }
  }

  timeAt(x) {
    return this.from + Math.max(0, x - LABELS) / this.scale;
  }

  stepAt(x, y) {
    const band = this.bands.findLast((band) => band.top <= y);
    const lane = band?.lanes[Math.floor((y - band.top) / this.pitch)];
    return lane?.find((step) => step.began <= this.timeAt(x + 1) && this.timeAt(x - 1) <= step.ended);
  }

  draw() {
    const { canvas, height } = this;
    const width = canvas.clientWidth;
    canvas.style.height = `${height}px`;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    if (!this.bands.length || width <= LABELS) return;
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const use = (colour) => (pen.fillStyle = style.getPropertyValue(`--${colour}`));
    const [from, to] = this.zoom ?? this.whole;
    Object.assign(this, { from, scale: (width - LABELS) / Math.max(1, to - from) });
    const x = (time) => LABELS + (Math.min(to, Math.max(from, time)) - from) * this.scale;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${style.fontFamily}`;
    for (const band of this.bands) {
      use("shade");
      pen.fillRect(0, band.top, width, band.height);
      use("ink");
      pen.fillText(band.worker, 6, band.top + band.height / 2 + 4, LABELS - 12);
    }
    const rough = Math.max(1, (to - from) / 10);
    const tick = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
    for (let time = Math.ceil((from - this.whole[0]) / tick) * tick; this.whole[0] + time <= to; time += tick) {
      use("line");
      pen.fillRect(x(this.whole[0] + time), 2, 1, height);
      use("faint");
      pen.fillText(duration(time), x(this.whole[0] + time) + 4, 13);
    }
    for (const matches of [false, true]) {
      pen.globalAlpha = matches ? 1 : 0.15;
      for (const tone of TONES) {
        use(tone);
        const wanted = (step) =>
          step.tone === tone && step.matches === matches && step.ended >= from && step.began <= to;
        for (const band of this.bands) {
          band.lanes.forEach((lane, index) => this.drawLane(pen, lane, band.top + index * this.pitch, x, wanted));
        }
      }
    }
  }

  // Paints each pixel once, so the work on the canvas does not grow with the number of steps.
  drawLane(pen, lane, y, x, wanted) {
    let painted = 0;
    for (const step of lane) {
      if (!wanted(step)) continue;
      const left = Math.floor(x(step.began));
      const right = Math.max(left + 2, Math.floor(x(step.ended)) - 1);
      if (right <= painted) continue;
      const start = Math.max(left, painted);
      pen.fillRect(start, y, right - start, this.pitch > 3 ? this.pitch - 1 : this.pitch);
      painted = right;
    }
  }
}
