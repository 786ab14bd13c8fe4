// One cluster of four agents and one browser for each file of tests.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { launch, newPage } from "./browser.js";
import { Cluster } from "./cluster.js";

export { SERVE } from "./apps.js";
export const world = {};

before(async () => {
  world.cluster = await Cluster.start();
  world.browser = await launch();
  for (const [node, zone] of Object.entries({ n1: "a", n2: "a", n3: "b", n4: "b" }))
    await world.cluster.addAgent(node, `zone=${zone}`);
});

after(async () => {
  await world.browser?.close();
  await world.cluster?.stop();
});

/** A test with a page of its own. `visit` opens a view by a link that signs in. */
export function scenario(name, body, { expectedFault, ...options } = {}) {
  test(name, async () => {
    const { cluster, browser } = world;
    const { page, faults } = await newPage(browser, cluster, options);
    const visit = (path, token = cluster.token) => page.goto(`${path}#token=${token}`);
    try {
      await body({ cluster, page, visit });
      assert.deepEqual(
        faults.filter((fault) => !expectedFault?.test(fault)),
        [],
      );
    } catch (error) {
      console.error(faults, await page.locator("body").innerText());
      throw error;
    } finally {
      await page.context().close();
    }
  });
}

export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const section = (page, name) => page.getByRole("region", { name, exact: true });
export const row = (within, text) => within.getByRole("row").filter({ hasText: text });

/** Waits until `within` shows this text. */
export const sees = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();

/** Waits until the badges beside the page's title include this one. */
export const badge = (page, text) => page.locator(".heading").getByText(text, { exact: true }).waitFor();

/** Presses an action's button, waits for what its dialog must say, and confirms. */
export async function act(page, within, label, says) {
  await button(within, label).click();
  const dialog = page.getByRole("dialog");
  await sees(dialog, says);
  await button(dialog, label).click();
  await dialog.waitFor({ state: "hidden" });
}
