// The roots of one command with -all, each with its latest plan and apply.

const rootLink = (run) => run.group && link(`#/roots/${run.group}`, run.root);

function rootsSection(runs) {
  const roots = new Map();
  for (const run of runs.toSorted((a, b) => new Date(a.started) - new Date(b.started))) {
    roots.set(run.root, { ...roots.get(run.root), last: run, [run.operation === "plan" ? "plan" : "apply"]: run });
  }
  const stage = (run) => run && element("span", {}, runLink(run), " ", status(run.status));
  const columns = {
    Root: ({ last }) => last.root,
    Plan: ({ plan }) => stage(plan),
    Planned: ({ plan, last }) => (plan ?? last).planned && tally((plan ?? last).planned),
    Apply: ({ apply }) => stage(apply),
    Applied: ({ apply }) => apply?.applied && tally(apply.applied),
    State: ({ last }) => last.state,
  };
  const rows = [...roots.keys()].sort().map((root) => roots.get(root));
  const cells = (row) => Object.values(columns).map((cell) => cell(row));
  return section("Roots", Object.keys(columns), rows, cells, { most: Infinity });
}
