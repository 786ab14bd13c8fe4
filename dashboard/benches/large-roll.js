// How the dashboard fares with 10,000 nodes and a roll of 10,000 pods: `npm run bench`.

import { launch, newPage } from "../tests/support/browser.js";
import { Cluster } from "../tests/support/cluster.js";
import { FakeFleet } from "../tests/support/fake-fleet.js";

const NODES = Number(process.env.NODES ?? 10_000);

/** Runs in the page. Notes the time between frames until told to stop. */
function timeFrames() {
  window.gaps = [];
  let last = performance.now();
  const frame = () => {
    window.gaps.push(performance.now() - last);
    last = performance.now();
    requestAnimationFrame(frame);
  };
  requestAnimationFrame(frame);
}

const cluster = await Cluster.start("--node-timeout", "1h", "--log", "warn");
const [fleet, browser] = [new FakeFleet(cluster), await launch()];
try {
  await fleet.add(NODES, (number) => ({ zone: "abcde"[number % 5], role: "web" }));
  await cluster.released("succeeded", "web", "v1", { replicas: NODES });
  const rollout = { max_in_flight: "4%", roll_delay: "1s", stages: [{ replicas: 1 }] };
  const { status } = await cluster.released("holding", "web", "v2", { replicas: NODES, rollout });

  const { page } = await newPage(browser, cluster);
  const roll = `/ui/rolls/${status.roll}`;
  for (const [path, ready] of [
    ["/", ".figure"],
    ["/ui/nodes", "tbody tr"],
    [roll, ".drawn-cells path"],
  ]) {
    const began = performance.now();
    await page.goto(`${path}#token=${cluster.token}`);
    await page.waitForFunction((selector) => document.querySelector(selector), ready);
    await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
    console.log(
      `${path === roll ? "the roll" : path} is shown after ${Math.round(performance.now() - began)} ms`,
    );
  }

  await page.evaluate(timeFrames);
  const began = performance.now();
  await cluster.call("POST", `rolls/${status.roll}/promote`);
  await cluster.call("GET", `rolls/${status.roll}/wait?timeout=4m`);
  const gaps = (await page.evaluate(() => window.gaps)).sort((one, other) => one - other);
  const seconds = (performance.now() - began) / 1000;
  const at = (share) => Math.round(gaps[Math.floor((gaps.length - 1) * share)]);
  console.log(
    `the roll took ${seconds.toFixed(0)} s, at ${(gaps.length / seconds).toFixed(0)} frames a second`,
  );
  console.log(
    `between frames: median ${at(0.5)} ms, 95th percentile ${at(0.95)} ms, 99th ${at(0.99)} ms, worst ${at(1)} ms`,
  );
  await page.getByText(`${NODES.toLocaleString("en")} new, healthy`).waitFor();
} finally {
  await browser.close();
  await fleet.stop();
  await cluster.stop();
}
