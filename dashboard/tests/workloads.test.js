import assert from "node:assert/strict";

import { act, button, row, scenario, section, sees, SERVE } from "./support/suite.js";

const editor = (page) => page.getByRole("textbox", { name: "YAML text" });
const edit = async (page, from, to) => editor(page).fill((await editor(page).inputValue()).replace(from, to));

scenario(
  "an edit shows its plan before it is applied, and two releases can be compared",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "web", SERVE, { env: { MODE: "one" } });
    await visit("/ui/deployments/web");
    await page.getByRole("link", { name: "Edit" }).click();
    await edit(page, "replicas: 3", "replica: 3");
    await button(page, "Show the plan").click();
    await sees(page.getByRole("alert"), /did you mean replicas\? \(line \d+\)/);

    await edit(page, "replica: 3", "replicas: 3");
    await edit(page, "MODE: one", "MODE: two");
    assert.equal(await button(page, "Apply").count(), 0);
    await button(page, "Show the plan").click();
    await sees(row(section(page, "Plan"), "env.MODE"), '"two"');
    await button(page, "Apply").click();
    await page.getByRole("status").getByText("succeeded").waitFor();

    await page.getByRole("link", { name: "‹ web" }).click();
    await sees(row(section(page, "Releases"), "Release 2"), "admin");
    await sees(page.getByRole("insertion"), "MODE: two");
    await page.getByRole("combobox", { name: "From" }).selectOption("2");
    await page.getByRole("combobox", { name: "To" }).selectOption("1");
    await page.reload();
    await sees(page.getByRole("insertion"), "MODE: one");
  },
);

scenario(
  "text that is left as it is changes nothing, whatever its values",
  async ({ cluster, page, visit }) => {
    const config =
      '{"big": 18446744073709551615, "ratio": 1.0, "small": 1e-7, "word": "yes", "octal": "0755", "none": null, "empty": {}, "<<": 1, "lines": " a\\nb\\n"}';
    const body = `{"manifest": {"id": "odd", "config": ${config}}, "node_selector": "no=such"}`;
    await fetch(`${cluster.url}/v1/daemon-sets/odd`, {
      method: "PUT",
      headers: { authorization: `Bearer ${cluster.token}` },
      body,
    });
    await visit("/ui/daemon-sets/odd/edit");
    await button(page, "Show the plan").click();
    await sees(page, "This changes nothing.");
  },
);

scenario("an edit that lost a race says so, and keeps its text", async ({ cluster, page, visit }) => {
  await cluster.released("succeeded", "raced", SERVE, { env: { MODE: "one" } });
  await visit("/ui/deployments/raced/edit");
  await edit(page, "MODE: one", "MODE: mine");
  await button(page, "Show the plan").click();
  // The other change lands after the click, and before the request.
  await page.route("**/v1/deployments/raced", async (route) => {
    if (route.request().method() === "PUT") await cluster.call("PATCH", "deployments/raced", { replicas: 2 });
    await route.continue();
  });
  await button(page, "Apply").click();

  await sees(page, "someone else changed it first");
  await sees(section(page, "Someone else has changed it").getByRole("insertion"), "replicas: 2");
  assert.match(await editor(page).inputValue(), /MODE: mine/);
  assert.equal((await cluster.call("GET", "deployments/raced")).status.release, 1);

  await page.unrouteAll();
  await button(page, "Go on with my text").click();
  await button(page, "Show the plan").click();
  await row(section(page, "Plan"), "replicas").waitFor();
  await button(page, "Apply").click();
  await cluster.until("deployments/raced", (raced) => raced.manifest.launchables.main.env.MODE === "mine");
});

scenario("a deployment is scaled, restarted and rolled back", async ({ cluster, page, visit }) => {
  await cluster.released("succeeded", "api", SERVE, { env: { MODE: "one" } });
  await cluster.released("succeeded", "api", SERVE, { env: { MODE: "two" } });
  await visit("/ui/deployments/api");
  await button(page, "Scale").click();
  await page.getByRole("spinbutton", { name: "Pods" }).fill("2");
  await sees(page.getByRole("dialog"), "This stops 1 pod.");
  await page.keyboard.press("Enter");
  await sees(section(page, "Deployment"), "2 of 2");

  for (const [label, says] of [
    ["Restart", "replaces 2 pods"],
    ["Roll back", "back to release 1"],
  ]) {
    await act(page, page, label, says);
    await page.getByRole("status").getByText("succeeded").waitFor();
    await page.goBack();
  }
  await sees(row(section(page, "Releases"), "Release 4"), "(rollback)");
});

scenario(
  "after a failed release the editor shows what differs from what runs, and refuses another name",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "copied", SERVE);
    await cluster.released("rolled_back", "copied", "exit 1");
    await visit("/ui/deployments/copied/edit");
    await edit(page, "exit 1", "exit 2");
    await button(page, "Show the plan").click();
    await sees(section(page, "Plan"), "Against release 1, the last good one");

    await editor(page).fill(
      `name: staging\n${(await editor(page).inputValue()).replace(/^name: .*\n/m, "")}`,
    );
    await button(page, "Show the plan").click();
    await sees(page.getByRole("alert"), "the text is named staging");
    assert.equal(await button(page, "Apply").count(), 0);
  },
);

scenario(
  "a note names its version in every view, as text, and an edit keeps it",
  async ({ cluster, page, visit }) => {
    const note = "<b>1.9</b>";
    await cluster.released("succeeded", "noted", SERVE, { env: { MODE: "one" }, note });
    await cluster.call("PUT", "pod-clusters/noted", { app: "noted" });
    const { status } = await cluster.call("GET", "deployments/noted");
    const [{ node }] = (await cluster.call("GET", "pods?app=noted")).items;
    for (const path of [
      "/",
      "/ui/deployments/noted",
      "/ui/rolls?finished=yes",
      `/ui/rolls/${status.roll}`,
      "/ui/rcs",
      "/ui/pods",
      `/ui/pods/${node}/noted`,
      `/ui/nodes/${node}`,
      "/ui/pod-clusters/noted",
    ]) {
      await visit(path);
      await sees(page, `${note} · release 1`);
    }

    await cluster.call("PATCH", "deployments/noted", { note: "1.10" });
    await visit("/ui/deployments/noted/edit");
    await edit(page, "MODE: one", "MODE: two");
    await button(page, "Show the plan").click();
    await button(page, "Apply").click();
    await page.getByRole("status").getByText("succeeded").waitFor();
    await page.getByRole("link", { name: "‹ noted" }).click();
    await sees(row(section(page, "Releases"), "Release 2"), "1.10");
    assert.equal((await cluster.call("GET", "deployments/noted")).note, "1.10");
  },
);
