// Shows the run that the page holds, or else asks the coordinator for what the address names.

const REFRESH_MS = 1000;
const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
const signedIn = document.querySelector("#caller");
const runLink = (run) => link(`#/runs/${run.id}`, run.id);
let visit = 0;

class Unauthorized extends Error {}

// With a `body`, it is a POST.
async function ask(path, body) {
  const headers = { authorization: `Bearer ${sessionStorage.token}`, "content-type": "application/json" };
  const response = await fetch(`api/${path}`, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) });
  if (response.ok) return body ? null : response.json();
  throw new (response.status === 401 ? Unauthorized : Error)(await response.text());
}

function signOut() {
  delete sessionStorage.token;
  navigate();
}

function signIn() {
  signedIn.replaceChildren();
  const token = element("input", { type: "password", id: "token", required: true, pattern: "[ -~]+" });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.token = token.value.trim();
    navigate();
  };
  const label = element("label", { htmlFor: "token" }, "Your token. It is kept until this tab closes.");
  const form = element("form", { onsubmit }, paragraph(label), token, element("button", {}, "Sign in"));
  main.replaceChildren(element("h1", {}, "Sign in"), form);
  token.focus();
}

function showWorkers({ runs, workers, queue_depth: queued }) {
  const worker = (one) => [
    one.name, one.pool, `${one.busy} of ${one.slots}`,
    one.unfit ? `cannot work: ${one.unfit}` : one.draining ? "draining" : `connected for ${duration(one.connected_seconds * 1e6)}`,
  ];
  const lock = (run) => [run.state, runLink(run), run.who, moment(run.started), run.lock_id];
  const locks = runs.filter((run) => run.holds_lock);
  fill(
    main,
    section("Workers", ["Name", "Pool", "Busy slots", "Status"], workers, worker, { most: Infinity }),
    paragraph(`${count(queued)} calls wait for a worker.`),
    section("Locks", ["State", "Run", "Who", "Since", "Lock ID"], locks, lock, { most: Infinity }),
  );
}

// A page names what to ask for, and shows the answer; `show` returns true once nothing can change.
function listPage() {
  const list = new RunList();
  return {
    path: () => "cluster",
    show(data) {
      if (!list.root.isConnected) main.replaceChildren(list.root);
      list.update(data);
    },
  };
}

function runPage(id) {
  const controls = new Controls(id);
  let view = new RunView(controls.root);
  return {
    path: () => `runs/${id}?seen=${view.ended.length}`,
    async show(data) {
      // A new leader counts steps from nothing.
      if (view.data && view.data.run.takeovers !== data.run.takeovers) {
        view = new RunView(controls.root);
        return false;
      }
      if (!view.root.isConnected) main.replaceChildren(view.root);
      view.update(data);
      await controls.update(data);
      return data.run.ended != null;
    },
  };
}

function rootsPage(group) {
  return { path: () => "cluster", show: ({ runs }) => fill(main, rootsSection(runs.filter((run) => run.group === group))) };
}

async function navigate() {
  const mine = ++visit;
  if (!sessionStorage.token) return signIn();
  const id = location.hash.match(/^#\/runs\/([0-9a-f]+)$/)?.[1];
  const workersPage = { path: () => "cluster", show: showWorkers };
  const group = location.hash.match(/^#\/roots\/([0-9a-f]+)$/)?.[1];
  const page = id ? runPage(id) : group ? rootsPage(group) : location.hash === "#/workers" ? workersPage : listPage();
  main.replaceChildren();
  while (mine === visit) {
    try {
      const data = await ask(page.path());
      if (mine !== visit) return;
      trouble.textContent = "";
      const leave = element("button", { id: "sign-out", onclick: signOut }, "Sign out");
      fill(signedIn, element("span", {}, data.caller.name), leave);
      if (await page.show(data)) return;
    } catch (error) {
      if (mine !== visit) return;
      trouble.textContent = error.message;
      if (error instanceof Unauthorized) return signIn();
    }
    await new Promise((resume) => setTimeout(resume, REFRESH_MS));
  }
}

const held = JSON.parse(document.querySelector("#data").textContent);
if (held) {
  const view = new RunView();
  main.append(view.root);
  view.update(held);
} else {
  document.querySelector("nav").append(link("#/", "Runs"), link("#/workers", "Workers and locks"));
  addEventListener("hashchange", navigate);
  navigate();
}
