// How the page reaches its servers, and what it shows when it cannot.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";

import { selfSigned } from "./support/apps.js";
import { newPage } from "./support/browser.js";
import { end, eventually } from "./support/cluster.js";
import { act, button, row, scenario, section, sees, SERVE, world } from "./support/suite.js";

const WINDOWS = 8;

async function pageAt(context, baseURL, options) {
  const { page, faults } = await newPage(world.browser, world.cluster, { baseURL, ...options });
  context.after(() => page.context().close());
  return { page, faults };
}

/** Opens more windows than a browser has HTTP/1.1 connections, and sees each of them follow a change. */
async function followInManyWindows(page, app) {
  const { cluster } = world;
  await cluster.released("succeeded", app, `echo hello; ${SERVE}`, { replicas: 1, node_selector: "zone=a" });
  // A browser under test gives every window the focus.
  await page.context().addInitScript(() => (document.hasFocus = () => false));
  const windows = [];
  for (let count = 0; count < WINDOWS; count++) {
    windows.push(await page.context().newPage());
    await windows.at(-1).goto(`/ui/apps/${app}/logs#token=${cluster.token}`);
    await sees(windows.at(-1), "hello");
  }
  await cluster.call("PATCH", `deployments/${app}`, { replicas: 2 });
  for (const window of windows) for (const node of ["n1", "n2"]) await sees(window, `${node} hello`);
  for (const window of windows) assert.equal(await window.getByRole("alert").count(), 0);
  return windows[0];
}

const loseNextReply = (page, url) =>
  page.route(
    url,
    async (route) => {
      await route.fetch();
      await route.abort();
    },
    { times: 1 },
  );

const protocolsOf = (page) =>
  page.evaluate(() => [
    ...new Set(
      performance
        .getEntriesByType("resource")
        .map((entry) => entry.nextHopProtocol)
        .filter(Boolean),
    ),
  ]);

scenario("over HTTP/1.1, many windows share the browser's connections", async ({ page }) => {
  assert.deepEqual(await protocolsOf(await followInManyWindows(page, "plain")), ["http/1.1"]);
});

test("with TLS the page speaks HTTP/2, and each window keeps its stream", async (context) => {
  const { cluster } = world;
  const pem = join(cluster.folder, "server.pem");
  await writeFile(pem, selfSigned());
  const { child, url } = await cluster.addServer("--tls-cert", pem, "--tls-key", pem);
  context.after(() => end(child));
  const { page, faults } = await pageAt(context, url, { ignoreHTTPSErrors: true });
  let watches = 0;
  page.context().on("request", (request) => request.url().includes("/v1/watch") && watches++);
  assert.deepEqual(await protocolsOf(await followInManyWindows(page, "secure")), ["h2"]);
  assert.deepEqual([watches, faults], [WINDOWS, []]);
});

test("behind a balancer, the page goes on with one server when the other is killed", async (context) => {
  const { cluster } = world;
  const servers = [await cluster.addServer("--no-farms"), await cluster.addServer("--no-farms")];
  // The balancer is handed a socket that is already bound, so that no other test can take its port.
  const socket = createServer().listen(0, "127.0.0.1");
  await once(socket, "listening");
  const [first, second] = servers.map(({ url }) => new URL(url).host);
  const config = join(cluster.folder, "haproxy.cfg");
  await writeFile(
    config,
    `defaults\n mode http\n timeout connect 2s\n timeout client 30s\n timeout server 30s\n` +
      `listen rollfarm\n bind fd@3\n option httpchk GET /readyz\n server first ${first} check inter 500ms\n server second ${second} check backup\n`,
  );
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const balancer = spawn("haproxy", ["-db", "-f", config], {
    env,
    stdio: ["ignore", "ignore", "ignore", socket._handle.fd],
  });
  cluster.others.push(balancer);
  const url = `http://127.0.0.1:${socket.address().port}`;
  socket.close();

  await cluster.released("succeeded", "steady", SERVE);
  const { page, faults } = await pageAt(context, url);
  await page.goto(`/ui/apps/steady#token=${cluster.token}`);
  await sees(section(page, "Deployment steady"), "3 of 3");
  const resumed = page.waitForResponse((response) => response.url().includes("since=") && response.ok());
  await end(servers[0].child, "SIGKILL");
  await cluster.call("PATCH", "deployments/steady", { replicas: 2 });
  await resumed;
  await sees(section(page, "Deployment steady"), "2 of 2");
  await act(page, page, "Restart", "Replaces 2 pods");
  await page.getByRole("heading", { name: "Release 2 of steady" }).waitFor();
  assert.deepEqual(faults, []);
});

scenario(
  "a read that fails leaves its data marked as old, and a changed address is shown",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "listed", SERVE, { replicas: 1, node_selector: "node=n4" });
    await cluster.call("PUT", "pod-clusters/listed", { app: "listed" });
    for (const [path, failing, well] of [
      ["/ui/pod-clusters/listed", "**/members?*", "serving"],
      ["/", "**/v1/overview?*", "healthy"],
    ]) {
      await visit(path);
      await page.locator(".badge.good", { hasText: well }).first().waitFor();
      await page.route(failing, (route) => route.fulfill({ status: 502, body: "Bad Gateway" }));
      await sees(page.getByRole("alert"), "may be wrong by now. The server answered 502.");
      await sees(page, `last seen: ${well}`);
      assert.equal(await page.locator(".good").count(), 0);
      await page.unrouteAll();
      await page.getByRole("alert").first().waitFor({ state: "hidden" });
    }

    await visit("/ui/pod-clusters/listed");
    await sees(row(page, "n4"), "127.0.0.1");
    await cluster.call("PATCH", "nodes/n4", { address: "127.0.0.9" });
    await sees(row(page, "n4"), "127.0.0.9");
  },
);

scenario("a rollback can be sent although its dry run fails", async ({ cluster, page, visit }) => {
  await cluster.released("succeeded", "urgent", SERVE, { replicas: 1 });
  await cluster.released("succeeded", "urgent", `true; ${SERVE}`, { replicas: 1 });
  await visit("/ui/apps/urgent");
  await page.route(/dry_run=true/, (route) => route.fulfill({ status: 503, body: "" }));
  await act(page, page, "Roll back", "What this would do is not known");
  await page.getByRole("heading", { name: "Release 3 of urgent" }).waitFor();
});

scenario(
  "a write whose reply is lost is never said to be undone, and a second try does it once",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "lossy", SERVE, { replicas: 1 });
    await visit("/ui/apps/lossy");
    await loseNextReply(page, /\/restart$/);
    await button(page, "Restart").click();
    const dialog = page.getByRole("dialog");
    await sees(dialog, "Starts release 2");
    await button(dialog, "Restart").click();
    await sees(dialog, "may or may not have been done");
    await cluster.until(
      "deployments/lossy",
      ({ status }) => status.release === 2 && status.phase === "succeeded",
    );
    await button(dialog, "Restart").click();
    await page.getByRole("heading", { name: "Release 2 of lossy" }).waitFor();
    assert.equal((await cluster.call("GET", "deployments/lossy")).status.release, 2);
  },
);

scenario("an RC whose reply is lost is not created twice", async ({ cluster, page, visit }) => {
  await visit("/ui/new/rcs");
  const editor = page.getByRole("textbox", { name: "YAML text" });
  const text = (await editor.inputValue())
    .replace("replicas: 1", "replicas: 0")
    .replace(/id: \w+/, "id: single");
  const create = async (typed) => {
    await editor.fill(typed);
    await button(page, "Show the plan").click();
    await button(page, "Create").click();
  };
  await loseNextReply(page, /\/v1\/rcs$/);
  await create(text);
  await sees(page.getByRole("alert"), "cannot be reached");
  await create(`# Another text.\n${text}`);
  await sees(page.getByRole("alert"), "Your earlier text was created");
  await create(text);
  await editor.waitFor({ state: "hidden" });
  const { items } = await cluster.call("GET", "rcs?app=single");
  assert.deepEqual(
    items.map(({ id }) => id),
    [page.url().split("/").at(-1)],
  );
});

scenario(
  "an app keeps its actions while its overview cannot be read, and a stale Delete is refused",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "unjudged", SERVE, { replicas: 1 });
    await visit("/ui/apps/unjudged");
    const healthy = page.locator(".badge.good", { hasText: "healthy" });
    await healthy.waitFor();
    await page.route(/\/v1\/overview/, (route) => route.fulfill({ status: 502, body: "Bad Gateway" }));
    await sees(page.getByRole("alert"), "may be wrong by now. The server answered 502.");
    await sees(page, "health not known");
    assert.equal(await healthy.count(), 0);
    await button(section(page, "Deployment unjudged"), "Delete").click();
    await page.getByLabel("Force it").check();
    await sees(page.getByRole("dialog"), "Stops 1 pod");
    await cluster.call("PATCH", "deployments/unjudged", { replicas: 2 });
    await sees(page.getByRole("dialog"), "It has been changed since you opened this");
  },
);

scenario(
  "without TLS a fourth terminal is refused, so that a rollback still finds a connection",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "shells", SERVE, { replicas: 1 });
    await visit("/ui/apps/shells");
    for (const says of ["Connected", "Connected", "Connected", "connections for only 3 terminals"]) {
      await page.bringToFront();
      const [terminal] = await Promise.all([
        page.context().waitForEvent("page"),
        page.getByRole("link", { name: "Terminal" }).click(),
      ]);
      await sees(terminal.getByRole("status"), says);
    }
    await act(page, page, "Restart", "Starts release 2");
  },
);

scenario(
  "a page that shows only an error learns that its token was revoked",
  async ({ cluster, page, visit }) => {
    const token = await cluster.call("POST", "tokens", { name: "screen", role: "viewer" });
    await visit("/ui/nowhere", token.secret);
    await sees(page, "There is nothing at this address");
    await cluster.call("DELETE", `tokens/${token.id}`);
    await sees(page.getByRole("alert"), "revoked");
    await button(page, "Sign in").waitFor();
  },
);

scenario(
  "events are found by what the page shows, and two tokens of one name are told apart",
  async ({ cluster, page, visit }) => {
    const ids = [];
    for (const name of ["first", "second"]) {
      const { id, secret } = await cluster.call("POST", "tokens", { name: "twin", role: "admin" });
      await fetch(`${cluster.url}/v1/freezes/${name}`, {
        method: "PUT",
        headers: { authorization: `Bearer ${secret}` },
        body: '{"apps": ["none"]}',
      });
      ids.push(id.slice(0, 8));
    }
    const rowsAre = (count) =>
      eventually(`there are ${count} events`, async () => (await page.locator("tbody tr").count()) === count);
    const filter = async (label, text) => {
      await page.getByRole("textbox", { name: label }).fill(text);
      await page.keyboard.press("Enter");
    };
    await visit("/ui/events?actor=twin");
    await rowsAre(2);
    await page.getByRole("link", { name: ids[0] }).click();
    await rowsAre(1);
    await row(page, "freeze first").waitFor();

    await visit("/ui/events");
    await filter("name", "twin");
    await rowsAre(2);
    await filter("name", ids[1]);
    await rowsAre(1);
    await filter("until", "2020-01-01 10:00");
    await sees(page, "No events");
    await filter("until", "soon");
    await sees(page.getByRole("alert"), "neither a duration");
  },
);
