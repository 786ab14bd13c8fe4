// Tasks, runs, secrets, logs and the terminal.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmod, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { barriers } from "./support/browser.js";
import { eventually } from "./support/cluster.js";
import { act, badge, button, row, scenario, section, sees, SERVE } from "./support/suite.js";

const contentOf = (path) => readFile(path, "utf8").catch(() => "");

scenario(
  "a task shows its next times, is run now and suspended, and a command is cancelled",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "shop", SERVE, { note: "1.4" });
    await cluster.call("PUT", "tasks/report", {
      deployment: "shop",
      command: ["sh", "-c", "echo sold $((6 * 7))"],
      schedule: "0 0 1 1 *",
    });
    await visit("/ui/apps/shop");
    await badge(page, "healthy");
    await sees(section(page, "Deployment shop"), "1.4 · release 1");
    await act(page, row(section(page, "Tasks"), "report"), "Run now", "Starts one run on n");
    await badge(page, "succeeded");
    await sees(section(page, "Output"), "sold 42");

    await page.getByRole("link", { name: "‹ report" }).click();
    await page.getByRole("list", { name: "Next times" }).getByRole("listitem").nth(2).waitFor();
    await row(section(page, "Runs"), "succeeded").waitFor();
    await act(page, page, "Suspend", "It runs only on request.");
    await badge(page, "suspended");

    await page.getByRole("link", { name: "‹ shop" }).click();
    const gate = join(cluster.folder, "obey");
    await button(page, "Run a command").click();
    await page
      .getByRole("textbox", { name: "Command" })
      .fill(`trap "" TERM; echo at $((1 + 1)); until [ -e ${gate} ]; do sleep 0.1; done`);
    await button(page, "Run").click();
    await sees(section(page, "Output"), "at 2");
    await act(page, page, "Cancel", "gets the stop signal");
    await badge(page, "stopping");
    await sees(page, "It has been told to stop");
    await writeFile(gate, "");
    await badge(page, "cancelled");
    await visit(`/ui/runs/${page.url().split("/").at(-1).slice(0, 8)}`);
    await badge(page, "cancelled");
  },
);

scenario(
  "a secret is made and rotated, with who will be released, and its value is shown nowhere",
  async ({ cluster, page, visit }) => {
    const [dialog, seen] = [page.getByRole("dialog"), join(cluster.folder, "seen")];
    await visit("/ui/secrets");
    await button(page, "New secret").click();
    await dialog.getByLabel("Name").fill("vault");
    await dialog.getByLabel("Apps that may use it").fill("bank");
    await dialog.getByLabel("Key").fill("password");
    await dialog.getByLabel("Value").fill("hunter-one");
    await button(dialog, "Another key").click();
    await dialog.getByLabel("Key").last().fill("password");
    await dialog
      .getByLabel("Or a file")
      .last()
      .setInputFiles({ name: "key.pem", mimeType: "text/plain", buffer: Buffer.from("é\r\nline\n") });
    await sees(dialog, "The key password is given twice.");
    assert.ok(await button(dialog, "Set").isDisabled());
    await dialog.getByLabel("Key").last().fill("pem");
    await button(dialog, "Set").click();
    await sees(row(page, "vault"), "pem");
    const secrets = { PASSWORD: "vault/password", PEM: "vault/pem" };
    await cluster.released("succeeded", "bank", `printf '%s %s' "$PASSWORD" "$PEM" > ${seen}; ${SERVE}`, {
      replicas: 1,
      secrets,
    });
    await eventually(
      "the pod has the values",
      async () => (await contentOf(seen)) === "hunter-one é\r\nline\n",
    );

    await visit("/ui/apps/bank");
    const secret = row(section(page, "Secrets"), "vault");
    await button(secret, "Set").click();
    await dialog.getByLabel("Key").fill("password");
    await dialog.getByLabel("Value").fill("hunter-two");
    await sees(dialog, "Starts a release of deployment bank.");
    await dialog.getByLabel("Release them now").uncheck();
    await sees(dialog, "keep an old value until their next release: deployment bank");
    await page.getByText("As a curl command").click();
    await sees(dialog, '"password":"VALUE"');
    assert.doesNotMatch(await page.content(), /hunter/);
    await button(dialog, "Set").click();
    await sees(secret, "outdated");

    await act(page, secret, "Release", "Starts a release of deployment bank.");
    await eventually("the pod has the new value", async () =>
      (await contentOf(seen)).startsWith("hunter-two é"),
    );
    await sees(row(section(page, "Releases"), "Release 2"), "(secret)");
    assert.doesNotMatch(await page.content(), /hunter/);
  },
);

scenario(
  "the logs of an app's pods come together, can be searched, and mark where a version starts",
  async ({ cluster, page, visit }) => {
    const wish = (note) => [
      `echo "hello from ${note}"; echo other; ${SERVE}`,
      { note, replicas: 2, node_selector: "zone=a" },
    ];
    await cluster.released("succeeded", "chat", ...wish("one"));
    await visit("/ui/apps/chat");
    await page.getByRole("link", { name: "Logs" }).click();
    const output = page.getByRole("group", { name: "The output of its pods" });
    await sees(output, "n1 hello from one");
    await cluster.released("succeeded", "chat", ...wish("two"));
    for (const node of ["n1", "n2"]) await sees(output, `${node} hello from two`);
    assert.match(
      await output.innerText(),
      /n2 hello from one.*two · release\s2 \w+ starts on n2.*n2 hello from two/s,
    );

    await page.getByLabel("Search these lines").fill("FROM TWO");
    await eventually("only those lines are left", async () => (await output.locator("> div").count()) === 2);
  },
);

scenario(
  "a log stands still under its reader, reaches back, and outlasts its pod's move",
  async ({ cluster, page, visit }) => {
    const gate = join(cluster.folder, "flood");
    await cluster.released(
      "succeeded",
      "talker",
      `seq -f 'early %g.' 900; until [ -e ${gate} ]; do sleep 0.1; done; seq -f 'late %g.' 6000; ${SERVE}`,
      { replicas: 1 },
    );
    const [{ node }] = (await cluster.call("GET", "pods?app=talker")).items;
    await cluster.until(
      `pods/${node}/talker/logs?lines=1`,
      ({ programs }) => programs[0]?.lines[0] === "early 900.",
    );
    await visit(`/ui/pods/${node}/talker`);
    const output = page.getByRole("group", { name: "The output of the pod" });
    const placeOf = (text) =>
      output
        .getByText(text)
        .evaluate((line) =>
          Math.round(line.getBoundingClientRect().top - line.closest(".block").getBoundingClientRect().top),
        );
    await sees(output, "early 900.");
    await output.evaluate((box) => box.scrollTo(0, 0));
    await button(page, "Follow the end").waitFor();
    const place = await placeOf("early 705.");

    await button(page, "Older lines").click();
    await sees(output, "early 1.");
    assert.equal(await placeOf("early 705."), place);
    assert.deepEqual(
      (await output.innerText()).match(/early \d+/g),
      Array.from({ length: 900 }, (_, n) => `early ${n + 1}`),
    );
    await writeFile(gate, "");
    const toEnd = page.getByRole("button", { name: "5,000 new lines below" });
    await toEnd.waitFor();
    assert.equal(await placeOf("early 705."), place);
    await toEnd.click();
    await sees(output, "late 6000.");

    await act(page, page, "Move", "Starts a replacement on n");
    await sees(page, `This pod has left ${node}`);
    await sees(output, "late 6000.");
  },
);

scenario("a hoist artifact's scripts have a log of their own", async ({ cluster, page, visit }) => {
  const folder = join(cluster.folder, "artifact");
  await mkdir(join(folder, "bin"), { recursive: true });
  for (const [name, script] of Object.entries({
    launch: `echo serving; ${SERVE}`,
    "post-activate": "echo warming the cache",
  })) {
    await writeFile(join(folder, "bin", name), `#!/bin/sh\n${script}\n`);
    await chmod(join(folder, "bin", name), 0o755);
  }
  execFileSync("tar", ["-czf", `${folder}.tar.gz`, "-C", folder, "bin"]);
  const launchables = { app: { launchable_type: "hoist", location: `${folder}.tar.gz` } };
  await cluster.released("succeeded", "hoisted", "", {
    manifest: { launchables },
    replicas: 1,
    node_selector: "node=n1",
  });
  await visit("/ui/pods/n1/hoisted");
  const output = page.getByRole("group", { name: "The output of the pod" });
  await sees(output, "serving");
  await page.getByLabel("Program").selectOption("_scripts");
  await sees(output, "warming the cache");
  assert.doesNotMatch(await output.innerText(), /serving/);
});

scenario(
  "a terminal is loaded only when it is opened, and takes typing, a flood, a new size and Ctrl-C",
  async ({ cluster, page, visit }) => {
    await cluster.released("succeeded", "box", SERVE, {
      replicas: 1,
      node_selector: "node=n1",
      env: { GREETING: "grüß" },
    });
    const loaded = [];
    page
      .context()
      .on("request", (request) => request.url().includes("/assets/Terminal") && loaded.push(request));
    await visit("/ui/pods/n1/box");
    await section(page, "Output").waitFor();
    assert.deepEqual(loaded, []);
    const [terminal] = await Promise.all([
      page.waitForEvent("popup"),
      page.getByRole("link", { name: "Terminal" }).click(),
    ]);
    await sees(terminal.getByRole("status"), "Connected");
    assert.deepEqual(await barriers(terminal), []);
    assert.ok(loaded.length > 0);
    const screen = terminal.locator(".xterm-rows");
    const run = async (line, shows) => {
      await terminal.keyboard.type(`${line}\n`);
      await sees(screen, shows);
    };

    await run('echo "<b>$GREETING</b>"', "<b>grüß</b>");
    // That is more than the command may send with no acknowledgement.
    await run("seq 100000; echo end $((6 * 7))", "end 42");
    await run("echo rows $(stty size)", /rows \d+ \d{3}/);
    await terminal.setViewportSize({ width: 600, height: 600 });
    await run(
      "until [ $(stty size | cut -d' ' -f2) -lt 80 ]; do sleep 0.1; done; echo narrow $((1 + 1))",
      "narrow 2",
    );
    await run("echo asleep $((1 + 2)); sleep 600", "asleep 3");
    await terminal.keyboard.press("Control+C");
    await run("exit 7", "exit 7");
    await sees(terminal.getByRole("status"), "exited with code 7");
    await terminal.keyboard.press("Shift+Tab");
    assert.equal(await terminal.locator(".xterm :focus").count(), 0);

    await terminal.reload();
    await sees(terminal.getByRole("status"), "Nothing runs until you start it");
    await button(terminal, "Start").click();
    await sees(terminal.getByRole("status"), "Connected");
    await terminal.goto("/ui/terminal/n1/absent");
    await button(terminal, "Start").click();
    await sees(terminal.getByRole("status"), "no pod");
  },
);
