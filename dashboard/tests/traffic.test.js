// Routes, shares, gates and a blue/green switch, behind a real proxy.

import assert from "node:assert/strict";

import { selfSigned, underLoad, visitSite, webServer } from "./support/apps.js";
import { eventually } from "./support/cluster.js";
import { act, badge, button, row, scenario, section, sees, world } from "./support/suite.js";

let proxy;

async function routed(app) {
  const { cluster } = world;
  proxy ??= await cluster.startProxy();
  await cluster.released("succeeded", app, ...webServer("v1"));
  await cluster.call("PUT", `routes/${app}`, {
    deployment: app,
    hosts: [`${app}.test`],
    preview_hosts: [`next.${app}.test`],
  });
  await eventually("it is served", async () => (await visitSite(proxy.http, `${app}.test`)) === "v1");
}

scenario(
  "a route says that no proxy serves it, and then shows its pods, its certificate and the proxy",
  async ({ cluster, page, visit }) => {
    const pem = selfSigned();
    await cluster.released("succeeded", "site", ...webServer("v1"));
    await cluster.call("PUT", "secrets/tls", { apps: ["site"], values: { certificate: pem, key: pem } });
    await cluster.call("PUT", "routes/site", {
      deployment: "site",
      hosts: ["127.0.0.1"],
      tls: { secret: "tls" },
    });
    await visit("/");
    await row(section(page, "Needs attention"), "not served")
      .getByRole("link", { name: "route site" })
      .click();
    const route = row(section(page, "Routes"), "https://127.0.0.1");
    await sees(route, "No proxy is running");

    proxy = await cluster.startProxy();
    await sees(route, "served by 2 pods");
    await sees(route, /in (29|30)d/);
    await sees(row(section(page, "Proxies"), "serving"), `https 127.0.0.1:${proxy.https}`);
    await route.getByRole("link", { name: "site" }).click();
    await sees(section(page, "Deployment site"), "https://127.0.0.1");
    await act(page, section(page, "Routes"), "Delete", "The proxies stop serving https://127.0.0.1");
    await sees(section(page, "Routes"), "None.");
  },
);

scenario(
  "a release that stays up and fails its requests shows its share, its gate's chart and its output",
  async ({ cluster, page, visit }) => {
    await routed("shop");
    const rollout = {
      strategy: "overlap",
      stages: [{ replicas: 1, traffic: "25%" }],
      gates: [{ name: "errors", max_errors: "1%" }],
    };
    const { status } = await cluster.released(
      "holding",
      "shop",
      ...webServer("v2", { rollout, env: { BROKEN: "1" } }),
    );
    await visit(`/ui/rolls/${status.roll}`);
    await sees(section(page, "Traffic"), "New: 25%");
    await sees(section(page, "Traffic"), "Old: 75%");
    await button(page, "Promote").click();
    await sees(page.getByRole("dialog"), "Waiting for the gate errors");
    await page.getByLabel("Force it").check();
    await sees(page.getByRole("dialog"), "That leaves 2 pods of release 2 (v2).");
    await button(page, "Close").click();

    await underLoad(proxy.http, "shop.test", () => badge(page, "rolled back"));
    await page.reload();
    const gate = section(page, "Gate errors");
    await gate.getByRole("img", { name: /Requests that fail.*the limit is 1%/ }).waitFor();
    assert.deepEqual(
      (await gate.getByRole("listitem").allInnerTexts()).map((text) => text.trim()),
      ["limit, 1%", "old", "new"],
    );
    const [fresh, limit] = await Promise.all(
      ["new", "limit"].map((line) => gate.locator(`path.${line}`).evaluate((path) => path.getBBox().y)),
    );
    assert.ok(fresh < limit, "the new version is drawn above its limit");
    const output = section(page, "Output of the new version");
    await sees(output, "cannot reach the payment service");
    assert.doesNotMatch(await output.innerText(), /listening as v1/);
  },
);

scenario(
  "a canary that fails its requests is critical without a gate, and Promote warns of it",
  async ({ cluster, page, visit }) => {
    await routed("plain");
    const rollout = { strategy: "overlap", stages: [{ replicas: 1, traffic: "50%" }] };
    const { status } = await cluster.released(
      "holding",
      "plain",
      ...webServer("v2", { rollout, env: { BROKEN: "1" } }),
    );
    await visit("/");
    const concern = row(section(page, "Needs attention"), "plain");
    await underLoad(proxy.http, "plain.test", () => sees(concern, "requests fail, holding"));
    await visit(`/ui/rolls/${status.roll}`);
    await sees(section(page, "Traffic"), /^(\d+) of \1 requests failed \(100%\)/);
    await sees(section(page, "Traffic"), /^0 of \d+ requests failed/);
    await button(page, "Promote").click();
    await sees(page.getByRole("dialog"), "requests to the new version have failed, against 0 of");
  },
);

scenario("a blue/green release is switched, and switched back", async ({ cluster, page, visit }) => {
  await routed("bank");
  const { status } = await cluster.released(
    "holding",
    "bank",
    ...webServer("v2", { rollout: { strategy: "blue_green" } }),
  );
  const serves = (version) =>
    eventually(`${version} serves`, async () => (await visitSite(proxy.http, "bank.test")) === version);
  await visit(`/ui/rolls/${status.roll}`);
  const traffic = section(page, "Traffic");
  await sees(traffic, "2 of 2 ready beside the old");
  await sees(traffic, "http://next.bank.test");
  await visit("/ui/apps/bank");
  await sees(section(page, "Deployment bank"), /v2 · release\s2 \w+ beside 2 pods/);
  const logs = await page.context().newPage();
  await logs.goto(`/ui/apps/bank/logs#token=${cluster.token}`);
  const linesOf = (version) => logs.getByText(`listening as ${version}`);
  const hasEachLineOnce = () =>
    eventually(
      "each pod's line is there once",
      async () => (await linesOf("v1").count()) === 2 && (await linesOf("v2").count()) === 2,
    );
  await hasEachLineOnce();
  await visit(`/ui/rolls/${status.roll}`);

  await act(page, page, "Switch", "Switches all traffic to release 2 (v2)");
  await sees(traffic, "New: 100%");
  await sees(traffic, "kept ready for a rollback");
  await serves("v2");
  await button(page, "Finish").waitFor();
  await act(page, page, "Roll back", "Goes back to release 1 (v1)");
  await badge(page, "rolled back");
  await serves("v1");
  await hasEachLineOnce();
  await logs.getByLabel("Written by").selectOption({ index: 2 });
  await linesOf("v1").first().waitFor({ state: "hidden" });
  assert.equal(await linesOf("v2").count(), 2);
});
