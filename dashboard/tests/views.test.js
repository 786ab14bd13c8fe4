// Every view, in every look. With SCREENSHOTS=FOLDER it also saves a picture of each.

import assert from "node:assert/strict";
import { test } from "node:test";

import { barriers, newPage } from "./support/browser.js";
import { Cluster } from "./support/cluster.js";
import { busyViews, EMPTY_VIEWS } from "./support/scene.js";
import { button, row, scenario, sees, world } from "./support/suite.js";

const MOST_SCRIPT_BYTES = 150_000;
const LOOKS = {
  light: {},
  "dark-1024": { colorScheme: "dark", viewport: { width: 1024, height: 768 } },
  phone: { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true },
};

/** Returns what is wrong with the page as it is. */
async function examine(page, name) {
  if (process.env.SCREENSHOTS)
    await page.screenshot({
      path: `${process.env.SCREENSHOTS}/${name.replace(/\W+/g, "-").slice(0, 60)}.png`,
      fullPage: true,
    });
  const overflowing = await page.evaluate(() =>
    [document.documentElement, ...document.querySelectorAll(".card, dialog")]
      .filter((box) => box.scrollWidth > box.clientWidth)
      .map((box) => `${box.ariaLabel ?? box.tagName} is too wide`),
  );
  return [...overflowing, ...(await barriers(page))].map((fault) => `${name}: ${fault}`);
}

async function examineAll(page, token, views, look) {
  const found = [];
  for (const [path, shows] of Object.entries(views)) {
    await page.goto(`${path}#token=${token}`);
    await sees(page.getByRole("main"), shows);
    await page.waitForFunction(() => !document.querySelector(".loading"));
    found.push(...(await examine(page, `${look} ${path}`)));
  }
  return found;
}

scenario("the first view is small", async ({ page, visit }) => {
  const scripts = [];
  page.on("request", (request) => request.resourceType() === "script" && scripts.push(request.sizes()));
  await visit("/ui");
  await sees(page, "Ship an app");
  const bytes = (await Promise.all(scripts)).reduce((sum, sizes) => sum + sizes.responseBodySize, 0);
  assert.ok(bytes > 0 && bytes < MOST_SCRIPT_BYTES, `${bytes} bytes`);
  await page.getByRole("link", { name: "API reference" }).click();
  await page.getByText("/v1/deployments").first().waitFor();
});

test("every view of an empty cluster fits its window and passes axe", async (context) => {
  const empty = await Cluster.start();
  context.after(() => empty.stop());
  for (const look of Object.keys(LOOKS)) {
    const { page, faults } = await newPage(world.browser, empty, LOOKS[look]);
    assert.deepEqual([...(await examineAll(page, empty.token, EMPTY_VIEWS, `empty ${look}`)), ...faults], []);
    await page.context().close();
  }
});

let views;
for (const [look, options] of Object.entries(LOOKS)) {
  scenario(
    `every view opens by its address, fits its window and passes axe: ${look}`,
    async ({ cluster, page, visit }) => {
      views ??= await busyViews(cluster);
      await page.goto("/");
      await page.getByLabel("Token").waitFor();
      const found = [
        ...(await examine(page, `${look} sign in`)),
        ...(await examineAll(page, cluster.token, views, look)),
      ];
      for (const [path, within, label, says] of [
        ["/ui/tokens", row(page, "deployer"), "Revoke", "cannot be undone"],
        ["/ui/secrets", row(page, "shop-db"), "Set", "Fill it in"],
        ["/ui/nodes/n1", page, "Drain", "blocks it"],
        ["/ui/apps/shop", page, "Restart", "That leaves"],
      ]) {
        await visit(path);
        await button(within, label).click();
        await sees(page.getByRole("dialog"), says);
        await page.getByText("As a curl command").click();
        found.push(...(await examine(page, `${look} dialog ${label}`)));
      }
      assert.deepEqual(found, []);
    },
    options,
  );
}

scenario("the checks of a view can fail", async ({ page, visit }) => {
  await visit("/");
  await page
    .locator(".card")
    .first()
    .evaluate((card) => {
      const unnamed = card.appendChild(document.createElement("button"));
      unnamed.style.width = "2000px";
    });
  assert.match((await examine(page, "planted")).join(), /is too wide.*button-name/s);
});
