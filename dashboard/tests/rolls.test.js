import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";

import { eventually } from "./support/cluster.js";
import { act, badge, button, row, scenario, section, sees, SERVE } from "./support/suite.js";

const cells = (page, name) => page.getByRole("option", { name });
const untilCells = (page, name, count) =>
  eventually(`${count} cells are ${name}`, async () => (await cells(page, name).count()) === count);

scenario(
  "a roll is followed live, over one stream, from the overview to its end",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "web", SERVE, { replicas: 4 });
    const streams = new Set();
    page.on("request", (request) => request.url().includes("/v1/watch") && streams.add(request));
    for (const end of ["requestfinished", "requestfailed"])
      page.on(end, (request) => streams.delete(request));
    await visit("/");
    await sees(row(page, "web"), "4 of 4");

    const gate = join(cluster.folder, "gate");
    await cluster.release("web", SERVE, {
      replicas: 4,
      manifest: { status: { command: ["test", "-e", gate], interval: "100ms" } },
    });
    await row(section(page, "Apps"), "web").getByRole("link", { name: "Follow" }).click();
    await untilCells(page, /old, healthy/, 3);
    await untilCells(page, /new, /, 1);
    assert.equal(await page.getByRole("group", { name: "zone b" }).getByRole("option").count(), 2);
    const left = await page.getByRole("timer").innerText();
    await eventually(
      "the deadline counts down",
      async () => (await page.getByRole("timer").innerText()) !== left,
    );

    await act(page, page, "Pause", "No more pods are replaced");
    await badge(page, "paused");
    await writeFile(gate, "");
    await untilCells(page, /new, healthy/, 1);
    await act(page, page, "Resume", "Past failures are forgiven");
    await badge(page, "succeeded");
    await untilCells(page, /new, healthy/, 4);
    await page
      .getByRole("img", { name: /4 available at the end, 3 at the lowest. The floor is 3/ })
      .waitFor();
    assert.equal(streams.size, 1);
  },
);

scenario(
  "a canary is promoted by keyboard, and the next stage by the curl command shown",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "canary", SERVE);
    const rollout = { stages: [{ replicas: 1 }, { replicas: 2 }] };
    const { status } = await cluster.released("holding", "canary", `true; ${SERVE}`, { rollout });
    await visit(`/ui/rolls/${status.roll}`);
    const stage = page.locator("[aria-current=step]");
    await sees(stage, "1 pod");

    await button(page, "Promote").press("Enter");
    await sees(page.getByRole("dialog"), "That leaves 2 pods of release 2");
    await button(page.getByRole("dialog"), "Promote").press("Enter");
    await page.getByRole("dialog").waitFor({ state: "hidden" });
    await sees(stage, "2 pods");
    await sees(stage, "holding here");

    await button(page, "Promote").click();
    await page.getByText("As a curl command").click();
    await sees(page, "curl --fail-with-body");
    const command = await page.getByRole("group", { name: "The curl command" }).innerText();
    assert.ok(!command.includes(cluster.token));
    await promisify(execFile)("sh", ["-c", command], {
      env: { PATH: process.env.PATH, ROLLFARM_TOKEN: cluster.token },
    });
    await cluster.until("deployments/canary", (canary) => canary.status.phase === "succeeded");
    // The question holds the keyboard until the page learns that it is settled.
    await page.getByRole("dialog").waitFor({ state: "hidden" });
    await badge(page, "succeeded");

    await page.getByRole("listbox").press("End");
    await page.keyboard.press("Enter");
    await page.getByRole("heading", { name: /^canary on n/ }).waitFor();
  },
);

scenario("the overview leads to why a broken release was rolled back", async ({ cluster, page, visit }) => {
  await cluster.released("succeeded", "shop", SERVE);
  await cluster.released("rolled_back", "shop", "echo cannot read shop.conf; exit 3", {
    manifest: { status: { command: ["false"] } },
  });
  await visit("/");
  const concern = row(section(page, "Needs attention"), "shop");
  await sees(concern, "exited with code 3");
  await concern.getByRole("link", { name: "See the release" }).click();

  await badge(page, "rolled back");
  await sees(page, /Why it failed: .*exited with code 3/);
  await sees(section(page, "Failing pods"), "cannot read shop.conf");
  assert.equal(await button(page, "Roll back").count(), 0);
});

scenario("a roll is rolled back only once that is confirmed", async ({ cluster, page, visit }) => {
  await cluster.released("succeeded", "search", SERVE);
  const { status } = await cluster.released("holding", "search", `true; ${SERVE}`, {
    rollout: { stages: [{ replicas: 1 }] },
  });
  await visit(`/ui/rolls/${status.roll}`);
  await button(page, "Roll back").click();
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "hidden" });
  assert.equal((await cluster.call("GET", `rolls/${status.roll}`)).status.phase, "holding");

  await act(page, page, "Roll back", "Replaces 1 pod");
  await badge(page, "rolled back");
});

scenario(
  "a hold hides neither pods that are down nor a canary that has gone bad, and Promote warns",
  async ({ cluster, page, visit }) => {
    const manifest = {
      status: { command: ["test", "!", "-e", `${cluster.folder}/sick`], interval: "100ms" },
    };
    await cluster.released("succeeded", "hidden", SERVE, { manifest, replicas: 4 });
    await cluster.released("holding", "hidden", `true; ${SERVE}`, {
      manifest,
      replicas: 4,
      rollout: { stages: [{ replicas: 1 }] },
    });
    await writeFile(`${cluster.folder}/sick`, "");
    await cluster.call("PUT", "freezes/night", { apps: ["hidden"], until: "2999-01-01T03:00:00Z" });
    await visit("/");
    const concern = row(section(page, "Needs attention"), "See the release").filter({ hasText: "hidden" });
    await sees(concern, "down, new version failing");
    // The browser's zone is nine hours ahead.
    await sees(row(page, "freeze night"), "12:00:00");
    await concern.getByRole("link", { name: "See the release" }).click();

    await sees(page, "under the floor of 3");
    await button(page, "Promote").click();
    await sees(page.getByRole("dialog"), "the new version is failing on n");
    await sees(page.getByRole("dialog"), "The freeze night stops releases");
    assert.doesNotMatch(await page.locator("body").innerText(), /\dT\d\d:\d\d/);
    await button(page, "Close").click();
    await act(page, page, "Cancel", "Each version keeps its pods");
    await badge(page, "cancelled");
  },
  { timezoneId: "Asia/Tokyo" },
);

scenario(
  "a release over an unfinished one names every old version, and the earlier one leads to it",
  async ({ cluster, page, visit }) => {
    const wish = (note, replicas) => [
      `echo ${note}; ${SERVE}`,
      { note, replicas: 4, rollout: { stages: [{ replicas }] } },
    ];
    const first = await cluster.released("succeeded", "layers", ...wish("one", 1));
    const second = await cluster.released("holding", "layers", ...wish("two", 3));
    await cluster.released("holding", "layers", ...wish("three", 1));

    await visit(`/ui/rolls/${first.status.roll.slice(0, 8)}`);
    await sees(page.getByRole("list", { name: "Stages" }), "skipped");
    await visit(`/ui/rolls/${second.status.roll}`);
    await page.getByRole("link", { name: "Release 3", exact: true }).click();
    await page.getByRole("heading", { name: "Release 3 of layers" }).waitFor();
    await sees(page.locator(".figure", { hasText: "Old" }), "two · release 2");
    await act(page, page, "Roll back", "That leaves 4 pods of release 1 (one).");
    await badge(page, "rolled back");
  },
);

scenario(
  "a release that stays up and never passes its check shows why, and what it writes",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "mute", SERVE, { replicas: 1 });
    const { status } = await cluster.release(
      "mute",
      String.raw`printf '\033[31mcannot bind\033[0m the port\n'; ${SERVE}`,
      {
        replicas: 1,
        manifest: { status: { port: "auto", http: true } },
        rollout: { strategy: "overlap" },
      },
    );
    await visit(`/ui/rolls/${status.roll}`);
    await sees(section(page, "New pods that are not healthy"), "found nothing listening");
    await sees(section(page, "Output of the new version"), "cannot bind the port");
    await untilCells(page, /new beside/, 1);

    await act(page, page, "Roll back", "Goes back to release 1");
    await badge(page, "rolled back");
    await page.reload();
    await sees(section(page, "Output of the new version"), "cannot bind the port");
    assert.ok(!(await page.locator("body").innerText()).includes("[31m"));
  },
);

scenario(
  "a hook's output comes as it is written, and a hook can be cancelled",
  async ({ cluster, page, visit }) => {
    const gate = join(cluster.folder, "migrate");
    const hooks = {
      before: {
        command: [
          "sh",
          "-c",
          `echo step $((1)); until [ -e ${gate} ]; do sleep 0.1; done; echo step $((2)); sleep 600`,
        ],
      },
    };
    const { status } = await cluster.release("migrated", SERVE, { hooks });
    await visit(`/ui/rolls/${status.roll}`);
    const hook = section(page, "The before hook");
    await sees(hook, "step 1");
    await writeFile(gate, "");
    await sees(hook, "step 2");
    await act(page, hook, "Cancel the hook", "gets the stop signal");
    await sees(hook, "cancelled");
    await sees(page, "Why it failed");
  },
);

scenario(
  "a click holds its pod in the grid, wherever the pointer goes next",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "pointed", SERVE, { replicas: 4 });
    await visit("/ui/apps/pointed");
    const chosen = page.locator(".chosen").getByRole("link");
    await cells(page, /n3/).hover();
    await sees(chosen, "n3");
    await cells(page, /n1/).click();
    await cells(page, /n2/).hover();
    await chosen.click();
    await page.getByRole("heading", { name: "pointed on n1" }).waitFor();
  },
);
