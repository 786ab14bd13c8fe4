// A cluster that has one of everything, and some of it in trouble.

import { selfSigned, SERVE, underLoad, webServer } from "./apps.js";

const LONG_APP = "m".repeat(63);
const LONG_HOST = `${"h".repeat(58)}.example.com`;

async function shop(cluster) {
  const { http } = await cluster.startProxy();
  const pem = selfSigned();
  await cluster.call("PUT", "secrets/shop-db", {
    apps: ["shop*"],
    values: { url: "postgres://db", password: "hunter2" },
  });
  await cluster.call("PUT", "secrets/shop-tls", { apps: ["shop"], values: { certificate: pem, key: pem } });
  const common = {
    replicas: 3,
    requests: { cpu: 0.25, memory: "256M" },
    secrets: { DATABASE_URL: "shop-db/url" },
    hooks: { before: { command: ["sh", "-c", "echo applying 0007_orders; echo done"] } },
  };
  await cluster.released("succeeded", "shop", ...webServer("1.4.1", common));
  await cluster.call("PUT", "routes/shop", {
    deployment: "shop",
    hosts: ["shop.example.com"],
    preview_hosts: ["next.example.com"],
  });
  await cluster.call("PUT", "routes/shop-secure", {
    deployment: "shop",
    hosts: ["127.0.0.1"],
    tls: { secret: "shop-tls" },
  });
  await cluster.call("PUT", "tasks/shop-cleanup", {
    deployment: "shop",
    command: ["sh", "-c", "echo cannot lock the table; exit 2"],
    schedule: "30 2 * * *",
  });
  const run = await cluster.call("POST", "runs", { task: "shop-cleanup" });
  await cluster.until(`runs/${run.id}`, ({ status }) => status.phase === "failed");
  const rollout = {
    strategy: "overlap",
    stages: [{ replicas: 1, traffic: "25%" }],
    gates: [
      { name: "errors", max_errors: "1%" },
      { name: "speed", max_slowdown: "500%" },
    ],
  };
  const { status } = await cluster.released("holding", "shop", ...webServer("1.4.2", { ...common, rollout }));
  await underLoad(http, "shop.example.com", () =>
    cluster.until(`rolls/${status.roll}/timeline`, ({ gates }) => gates?.speed?.length > 3),
  );
  return { run: run.id, roll: status.roll };
}

/** Each view's address, and something that it shows once it has loaded. */
export async function busyViews(cluster) {
  await cluster.released("succeeded", "web", `echo started; ${SERVE}`, { replicas: 4 });
  const broken = {
    replicas: 4,
    manifest: { status: { command: ["false"] } },
    rollout: { on_failure: "pause", stages: [{ replicas: 1 }] },
  };
  const { status } = await cluster.released(
    "paused",
    "web",
    "echo a long line of output from a program that then gives up; exit 1",
    broken,
  );
  const rival = await cluster.call("POST", "rcs", {
    manifest: { id: "web" },
    node_selector: "zone=a",
    replicas: 1,
  });
  await cluster.call("PUT", "pod-clusters/web", { app: "web", annotations: { listen: 80 } });
  await cluster.released("succeeded", LONG_APP, SERVE, { replicas: 1, node_selector: "node=n1" });
  const { run, roll } = await shop(cluster);
  await cluster.addAgent(LONG_HOST, "zone=far");
  await cluster.released("succeeded", "store", SERVE, {
    replicas: 1,
    node_selector: "zone=far",
    stateful: true,
  });
  await cluster.call("PATCH", `nodes/${LONG_HOST}`, { scheduling: "draining" });
  await cluster.call("PUT", "freezes/holiday", { apps: ["bank-*"] });
  await cluster.call("PUT", "metric-sources/prometheus", { url: cluster.url });
  await cluster.grant({ name: "ci", role: "deployer", apps: ["web"] });
  return {
    "/": "Needs attention",
    "/ui/apps/shop": "(apply)",
    "/ui/apps/shop/logs": "listening as 1.4.1",
    "/ui/apps/web?from=1&to=2": "+ ",
    [`/ui/apps/${LONG_APP}`]: "(apply)",
    "/ui/rolls": "paused",
    [`/ui/rolls/${status.roll}`]: "at the lowest",
    [`/ui/rolls/${roll}`]: "listening as 1.4.2",
    "/ui/deployments/web/edit": "Start from release 1",
    "/ui/new": "Daemon set",
    "/ui/new/deployments": "Show the plan",
    "/ui/runs": "before hook of shop",
    [`/ui/runs/${run}`]: "cannot lock the table",
    "/ui/tasks/shop-cleanup": "Next times",
    "/ui/secrets": "password",
    "/ui/traffic": "serving",
    "/ui/nodes": "cores",
    "/ui/nodes/n1": "Memory in use",
    [`/ui/nodes/${LONG_HOST}`]: "blocks it",
    "/ui/pods": "n4/web",
    "/ui/pods/n4/web": "started",
    [`/ui/pods/n1/${LONG_APP}`]: "nothing yet",
    "/ui/terminal/n4/web": "Nothing runs until you start it",
    "/ui/rcs": "zone=a",
    [`/ui/rcs/${rival.id}`]: "n1, n2",
    "/ui/pod-clusters/web": "left out",
    "/ui/cluster": "of 64",
    "/ui/events": "holiday",
    "/ui/tokens": "deployer",
  };
}

export const EMPTY_VIEWS = {
  "/": "First steps",
  "/ui/nodes": "No hosts have joined yet",
  "/ui/traffic": "None is running",
  "/ui/secrets": "None.",
  "/ui/runs": "None.",
  "/ui/rolls": "No release is under way",
  "/ui/pods": "No pods yet",
  "/ui/rcs": "No RCs",
  "/ui/events": "No events",
  "/ui/cluster": "of 64",
  "/ui/tokens": "No tokens yet",
  "/ui/apps/absent": "There is no app absent",
  "/ui/apps/absent/logs": "No pods",
  "/ui/absent": "There is nothing at this address",
};
