// One run: where it stands, its timeline, what went wrong, and why it took as long as it did.

const CHANGES = ["create", "update", "delete"];
const READS = ["refresh", "import", "read", "open", "close"];

class RunView {
  // A file has no `controls`.
  constructor(controls) {
    this.ended = [];
    this.head = element("div", {});
    this.tables = element("div", { className: "columns" });
    this.found = element("span", { id: "found" });
    const hint = "Drag to zoom in, and double-click to zoom out.";
    const pointed = element("p", { className: "pointed" }, hint);
    this.timeline = new Timeline((step) => {
      pointed.textContent = step ? `${step.activity} ${step.address}: ${duration(step.ended - step.began)}` : hint;
    });
    const search = { type: "search", placeholder: "Search by address", ariaLabel: "Search by address" };
    this.search = element("input", { ...search, oninput: () => this.show() });
    const keys = TONES.map((tone) => element("span", { className: `key ${tone}` }, tone));
    const tools = element("div", { className: "tools" }, this.search, this.found, ...keys);
    this.root = element("div", {}, this.head, controls, tools, this.timeline.canvas, pointed, this.tables);
  }

  // `data.ended` continues the steps that came before.
  update(data) {
    const step = ([address, activity, worker, began, ended, succeeded]) => ({
      address, activity, worker, began, succeeded, ended: ended ?? data.now, key: address.toLowerCase(),
    });
    for (const row of data.ended) this.ended.push(step(row));
    this.data = data;
    this.steps = this.ended.concat(data.running.map(step)).sort((a, b) => a.began - b.began);
    const critical = new Set(data.critical_path.map(([words]) => words));
    for (const step of this.steps) step.tone = toneOf(step, critical);
    this.timeline.arrange(this.steps);
    this.describe(data.run);
    this.show();
  }

  describe(run) {
    const { progress } = run;
    const facts = [
      ["Submitted by", run.submitter ? `${run.submitter} (${run.who})` : run.who],
      ...run.approvals.map(({ by, at, round }) => ["Approved by", round == null ? `${by}, with the submission` : `${by}, ${moment(at)}`]),
      ["Cancelled by", run.cancelled_by],
      ["Planned", run.planned && tally(run.planned)],
      ["Applied", run.applied && tally(run.applied)],
      ["Pool", run.submitter && run.pool],
      ["Root", run.root],
      ["Commit", run.commit && element("code", {}, run.commit)],
      ["Job", jobLink(run, run.job_url)],
    ];
    const fact = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
    const lines = [
      element("h1", {}, `${run.kind} ${run.id} `, status(run.status)),
      element("dl", { id: "facts" }, ...facts.filter(([, value]) => value).map(fact)),
      paragraph(`${run.state} · ${moment(run.started)} · ${duration(run.duration_seconds * 1e6)}`),
    ];
    if (progress && !run.ended) {
      lines.push(paragraph(
        element("progress", { max: progress.total, value: progress.ended }),
        `${count(progress.ended)} of ${count(progress.total)} operations, ${count(progress.running)} running, ` +
          `${count(progress.queued)} queued. Waiting for ${progress.waiting_for}.`,
      ));
    }
    if (run.takeovers) lines.push(paragraph("Another coordinator took this run over. The timeline begins there."));
    fill(this.head, ...lines);
  }

  show() {
    const { run, problems, critical_path: path, limits } = this.data;
    const query = this.search.value.trim().toLowerCase();
    const has = (text) => (text ?? "").toLowerCase().includes(query);
    for (const step of this.steps) step.matches = step.key.includes(query);
    const found = this.steps.filter((step) => step.matches);
    const all = `${count(this.steps.length)} steps`;
    this.found.textContent = query ? `${count(found.length)} of ${all}` : all;
    this.timeline.draw();

    const of = (kind) => problems.map((problem) => problem[kind]).filter((one) => one && has(one.address));
    const [errors, doubts] = [of("error"), of("doubt")];
    const rank = (step) => (step.succeeded == null ? 0 : step.succeeded ? 2 : 1);
    found.sort((a, b) => rank(a) - rank(b) || b.ended - b.began - (a.ended - a.began));
    const later = { empty: run.ended ? "None." : "None so far." };
    const sections = [
      errors.length && section("Errors", ["Address", "Error"], errors, (one) => [one.address, one.summary]),
      doubts.length && section("Doubts", ["Address", "To settle it"], doubts, (one) => [
        one.address, element("code", {}, "nigari doubts"),
      ]),
      section("Critical path", ["Operation", "Took"], path.filter(([words]) => has(words)),
        ([words, took]) => [words, duration(took)], later),
      section("Limited by", ["What", "For", "What would help"], limits,
        ([what, lasted, advice]) => [what, duration(lasted), advice], later),
      section("Steps", ["Address", "Activity", "Worker", "Took", ""], found, (step) => [
        step.address, step.activity, step.worker, duration(step.ended - step.began),
        status(["running", "failed", "succeeded"][rank(step)]),
      ]),
    ];
    sections.at(-1).style.gridColumn = "1 / -1";
    fill(this.tables, ...sections.filter(Boolean));
  }
}

function toneOf({ address, activity, succeeded }, critical) {
  if (succeeded == null) return "running";
  if (!succeeded) return "failed";
  const reads = READS.includes(activity);
  const verb = reads || CHANGES.includes(activity) ? activity : "provision";
  if (critical.has(`${verb} ${address}`)) return "critical";
  return reads ? "read" : "change";
}
