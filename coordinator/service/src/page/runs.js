// The list of runs, with its filter.

class RunList {
  constructor() {
    const hint = "Filter by kind, status, name, pool, commit, root or state";
    this.filter = element("input", {
      type: "search", id: "filter", placeholder: hint, ariaLabel: hint, value: sessionStorage.filter ?? "",
      oninput: () => this.show(),
    });
    this.found = element("span", { id: "found" });
    this.table = element("div", {});
    this.root = element("div", {}, element("div", { className: "tools" }, this.filter, this.found), this.table);
  }

  update({ runs }) {
    this.runs = runs;
    this.show();
  }

  show() {
    sessionStorage.filter = this.filter.value;
    const words = this.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = this.runs.filter((run) => {
      const { id, kind, status, submitter, approver, who, pool, commit, root, state } = run;
      const text = [id, kind, status, submitter, approver, who, pool, commit, root, state].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const all = `${count(this.runs.length)} runs`;
    this.found.textContent = words.length ? `${count(found.length)} of ${all}` : all;
    const columns = {
      Run: runLink,
      Kind: (run) => element("span", { className: `kind ${run.kind}` }, run.kind),
      Status: (run) => status(run.status),
      Planned: (run) => run.planned && tally(run.planned),
      Progress: ({ progress }) => (progress?.total ? `${count(progress.ended)} of ${count(progress.total)}` : null),
      Started: (run) => moment(run.started),
      Took: (run) => duration(run.duration_seconds * 1e6),
      Submitter: (run) => element("span", { title: run.who }, run.submitter ?? run.who),
      Approver: (run) => run.approver,
      Commit: (run) => run.commit && element("code", { title: run.commit }, run.commit.slice(0, 8)),
      Job: (run) => jobLink(run, "job"),
      Pool: (run) => run.pool,
      Root: rootLink,
      State: (run) => run.state,
    };
    const cells = (run) => Object.values(columns).map((cell) => cell(run));
    fill(this.table, section("Runs", Object.keys(columns), found, cells, { most: Infinity }));
  }
}
