import assert from "node:assert/strict";
import { test } from "node:test";

import { newPage } from "./support/browser.js";
import { Cluster, eventually } from "./support/cluster.js";
import { FakeFleet, HEALTHY, inParallel } from "./support/fake-fleet.js";
import { act, badge, button, row, scenario, section, sees, SERVE, world } from "./support/suite.js";

/** A test on a cluster of its own, whose nodes have no agents. */
function onOwnCluster(name, options, body) {
  test(name, async (context) => {
    const cluster = await Cluster.start(...options);
    const [fleet, { page, faults }] = [new FakeFleet(cluster), await newPage(world.browser, cluster)];
    context.after(async () => {
      await page.context().close();
      await fleet.stop();
      await cluster.stop();
    });
    await body({ cluster, fleet, page, visit: (path) => page.goto(`${path}#token=${cluster.token}`) });
    assert.deepEqual(faults, []);
  });
}

scenario(
  "a node shows its capacity and use, and a drain shows what blocks it",
  async ({ cluster, page, visit }) => {
    await cluster.call("PATCH", "nodes/n1", { capacity: { cpu: 2, memory: "1G" } });
    await cluster.released("succeeded", "store", SERVE, {
      replicas: 1,
      node_selector: "node=n1",
      stateful: true,
      requests: { cpu: 0.5, memory: "256M" },
    });
    await visit("/ui/nodes");
    for (const shows of ["0.5 of 2 cores", "256M of 1G", (await cluster.call("GET", "info")).version])
      await sees(row(page, "n1"), shows);
    await row(page, "n1").getByRole("link").click();
    await sees(row(section(page, "Capacity and use"), "store"), /\d[KM] of 256M requested/);

    await act(page, page, "Drain", "store blocks it.");
    await sees(section(page, "The rest of the drain"), "It is stateful");
    await button(page, "Options").click();
    await page.getByLabel("Stop these apps").fill("store");
    await sees(page.getByRole("dialog"), "store stops first, and stays down until the drain ends.");
    await button(page.getByRole("dialog"), "Drain").click();
    await sees(page, "drained");
    await act(page, page, "Uncordon", "The drain ends");
  },
);

scenario("a rebalance shows its moves before it makes them", async ({ cluster, page, visit }) => {
  for (const node of ["n3", "n4"]) await cluster.call("PATCH", `nodes/${node}`, { scheduling: "cordoned" });
  await cluster.released("succeeded", "lopsided", SERVE, { replicas: 2, spread_by: "zone" });
  await cluster.call("PATCH", "nodes/n3", { scheduling: "open" });
  await visit("/ui/nodes");
  await act(page, page, "Rebalance", /The pod on n[12] moves to n3/);
  await cluster.until("pods/n3/lopsided", (pod) => pod.healthy);
});

onOwnCluster(
  "a lost node that is draining shows both, and agents that are old show as an unfinished upgrade",
  ["--node-timeout", "2s"],
  async ({ cluster, page, visit }) => {
    await cluster.call("PUT", "nodes/gone", { scheduling: "draining" });
    await visit("/ui/nodes");
    await sees(row(section(page, "All nodes"), "gone"), "lost, draining");
    await sees(section(page, "Needs attention"), "it has not reached 1 agent");
    await visit("/ui/nodes/gone");
    await badge(page, "lost, draining");
    await sees(section(page, "The rest of the drain"), "No pod has yet to move.");

    await visit("/");
    await act(page, row(page, "node gone"), "Delete", "Deletes the node gone.");
    await section(page, "Needs attention").waitFor({ state: "hidden" });
  },
);

onOwnCluster(
  "lists and grids go on past their first page",
  ["--node-timeout", "1h", "--log", "warn"],
  async ({ cluster, fleet, page, visit }) => {
    await fleet.add(700, () => ({ zone: "a" }));
    await cluster.released("succeeded", "web", "v1", { replicas: 700 });
    await inParallel(
      Array.from({ length: 110 }, (_, n) => n + 1),
      (n) => cluster.release(`idle-${n}`, "v1", { replicas: 0 }),
    );

    for (const [path, firstOnSecondPage, range] of [
      ["/", "idle-101", "101–111 of 111"],
      ["/ui/nodes", "host-51", "51–100 of 700"],
      ["/ui/pods?app=web", "host-101/web", "101–200 of 700"],
    ]) {
      await visit(path);
      await button(page, "Next").click();
      await sees(page, range);
      await page.reload();
      await page.getByRole("link", { name: firstOnSecondPage, exact: true }).waitFor();
    }

    await visit("/ui/events?kind=node");
    const firstRow = () => page.getByRole("row").nth(1).innerText();
    const pages = [await firstRow()];
    for (const link of ["Older", "Older", "Newer", "Newer"]) {
      await page.getByRole("link", { name: link, exact: true }).click();
      pages.push(
        await eventually(
          "another page is shown",
          async () => (await firstRow()) !== pages.at(-1) && firstRow(),
        ),
      );
    }
    assert.deepEqual(
      pages.map((text) => pages.indexOf(text)),
      [0, 1, 2, 1, 0],
    );

    // With this many, the grid is drawn, and only its chosen pod is an element.
    fleet.conduct = ({ node }) => (node === "host-700" ? { ...HEALTHY, health: "critical" } : HEALTHY);
    await cluster.call("POST", "pods/host-700/web/restart");
    await visit("/ui/apps/web");
    await sees(page.getByRole("list", { name: "Pods by version" }), "1 current, unhealthy");
    await page.getByRole("listbox").press("End");
    await page.getByRole("option", { name: "host-700: current, unhealthy" }).waitFor();
    await page.locator(".drawn-cells").click({ position: { x: 22, y: 4 } });
    await page.getByRole("option", { name: "host-3: current, healthy" }).waitFor();
    await page.keyboard.press("ArrowRight");
    await page.keyboard.press("Enter");
    await page.getByRole("heading", { name: "web on host-4" }).waitFor();
  },
);
