// A browser through `rollfarm proxy`. It is here since these tests have the browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { selfSigned } from "./support/apps.js";
import { eventually } from "./support/cluster.js";
import { world } from "./support/suite.js";

const APP = `
  const { PORT, VERSION } = process.env;
  const answer = (request, response) => {
    response.setHeader("set-cookie", ["a=1; Secure", "b=2; Secure"]);
    setTimeout(() => response.end(VERSION + " " + (request.headers.cookie ?? "")), 20);
  };
  require("node:http").createServer(answer).listen(PORT, "127.0.0.1");`;

test("a browser speaks HTTP/2 through the proxy, and no request of its page fails across a release", async () => {
  const { cluster, browser } = world;
  const release = (VERSION) =>
    cluster.released("succeeded", "site", 'exec "$NODE" -e "$APP"', {
      env: { VERSION, APP, NODE: process.execPath },
      replicas: 1,
      manifest: { status: { port: "auto", http: true } },
      rollout: { strategy: "overlap" },
    });
  const pem = selfSigned();
  await release("v1");
  await cluster.call("PUT", "secrets/tls", { apps: ["site"], values: { certificate: pem, key: pem } });
  await cluster.call("PUT", "routes/site", {
    deployment: "site",
    hosts: ["127.0.0.1"],
    tls: { secret: "tls" },
  });
  const url = `https://127.0.0.1:${(await cluster.startProxy()).https}/`;

  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  await eventually("the page loads", () =>
    page.goto(url).then(
      (response) => response.ok(),
      () => false,
    ),
  );
  assert.equal(
    await page.evaluate(() => performance.getEntriesByType("navigation")[0].nextHopProtocol),
    "h2",
  );
  await page.evaluate(() => {
    window.answers = new Set();
    const keepAsking = async () => {
      for (let count = 0; count < 5000; count++)
        window.answers.add(
          await fetch("/", { cache: "no-store" }).then((response) => response.text(), String),
        );
    };
    for (let client = 0; client < 10; client++) keepAsking();
  });
  await page.waitForFunction(() => window.answers.size > 0);
  await release("v2");
  await page.waitForFunction(() => window.answers.size > 1);
  assert.deepEqual(await page.evaluate(() => [...window.answers]), ["v1 a=1; b=2", "v2 a=1; b=2"]);
  await page.close();
});
