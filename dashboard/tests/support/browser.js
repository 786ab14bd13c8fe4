// Headless Chromium, with every page watched for errors and for requests to any other host.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { PATIENCE_MS } from "./cluster.js";

export function launch() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found = process.env.PATH.split(delimiter)
    .flatMap((folder) => names.map((name) => join(folder, name)))
    .find(existsSync);
  const executablePath = process.env.CHROMIUM ?? found;
  assert.ok(executablePath, "install Chromium, or name it in CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Runs in the page. A test that takes the server's state for the page's then fails every time, and not rarely. */
function lagStream(lagMs) {
  const fetchAtOnce = window.fetch;
  window.fetch = async (request, options) => {
    const response = await fetchAtOnce(request, options);
    if (!request.url.includes("/v1/watch") || !response.ok) return response;
    let last;
    const late = new TransformStream({
      transform(chunk, stream) {
        last = new Promise((resolve) => setTimeout(resolve, lagMs))
          .then(() => stream.enqueue(chunk))
          // The page has let the stream go.
          .catch(() => {});
      },
      flush: () => last,
    });
    return new Response(response.body.pipeThrough(late), response);
  };
}

/** A new profile's page. `faults` collects what must never happen on it. */
export async function newPage(browser, cluster, options = {}) {
  const context = await browser.newContext({
    baseURL: cluster.url,
    viewport: { width: 1360, height: 900 },
    ...options,
  });
  context.setDefaultTimeout(PATIENCE_MS);
  if (process.env.STREAM_LAG_MS) await context.addInitScript(lagStream, Number(process.env.STREAM_LAG_MS));
  const [page, faults] = [await context.newPage(), []];
  const own = options.baseURL ?? cluster.url;
  context.on("weberror", (error) => faults.push(error.error().message));
  context.on(
    "request",
    (request) => request.url().startsWith(own) || faults.push(`a request to ${request.url()}`),
  );
  // A refusal or an outage is the test's own doing. Any other error, such as a breach of the policy, is a fault.
  context.on(
    "console",
    (message) =>
      message.type() === "error" &&
      !message.text().startsWith("Failed to load resource") &&
      faults.push(message.text()),
  );
  return { page, faults };
}

/** All that axe finds. */
export async function barriers(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
  return violations.flatMap(({ id, nodes }) =>
    nodes.map((node) => `${id}: ${node.html}: ${node.failureSummary}`),
  );
}
