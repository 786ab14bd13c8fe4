import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after } from "node:test";

import { barriers } from "./support/browser.js";
import { BINARY, eventually } from "./support/cluster.js";
import { CLIENT_SECRET, signInAs, startProvider } from "./support/provider.js";
import { act, button, row, scenario, sees, world } from "./support/suite.js";

const ELSEWHERE_ON_LOOPBACK = { expectedFault: /^a request to http:\/\/(127\.0\.0\.1|localhost):/ };
const rules = [
  { claims: { groups: "platform" }, role: "admin" },
  { claims: { email: "dev@acme.example" }, role: "viewer" },
];
let provider;
after(() => provider?.stop());

async function trustProvider() {
  const { cluster } = world;
  provider ??= await startProvider(cluster.url);
  await cluster.call("PUT", "secrets/sso", { apps: [], values: { client: CLIENT_SECRET } });
  const trusted = { issuer: provider.url, rules };
  await cluster.call("PUT", "identity-providers/company", {
    ...trusted,
    client_id: "with-secret",
    client_secret: "sso/client",
  });
  await cluster.call("PUT", "identity-providers/open", { ...trusted, client_id: "public" });
}

/** Starts the CLI, in a home that lasts as long as the cluster. */
function rollfarm(args, env) {
  const { folder, url } = world.cluster;
  const child = spawn(BINARY, args, {
    env: { PATH: process.env.PATH, HOME: folder, ROLLFARM_SERVER: url, ...env },
    timeout: 60_000,
  });
  let said = "";
  for (const output of [child.stdout, child.stderr]) output.on("data", (text) => (said += text));
  const closed = once(child, "close");
  return {
    address: () => eventually("it shows an address", () => /^ {2}(http\S+)\n/m.exec(said)?.[1]),
    outcome: async () => `${(await closed)[0]}: ${said}`,
  };
}

scenario(
  "a person signs in with the provider, is named in the audit log, and signs out of every tab",
  async ({ cluster, page }) => {
    await trustProvider();
    await cluster.grant({ name: "spare", role: "viewer" });
    await page.goto("/ui/tokens");
    await button(page, "Sign in with open").waitFor();
    assert.deepEqual(await barriers(page), []);
    await page.getByLabel("Stay signed in").check();
    await button(page, "Sign in with company").click();
    await signInAs(page, "platform");

    await act(page, row(page, "spare"), "Revoke", "cannot be undone");
    assert.equal(page.url(), `${cluster.url}/ui/tokens`);
    const [event] = (await cluster.call("GET", "events?kind=token")).items;
    assert.deepEqual([event.action, event.actor], ["delete", "company/platform@acme.example"]);

    const other = await page.context().newPage();
    await other.goto("/#token=wrong");
    await sees(other, "company/platform@acme.example");
    await button(page, "Sign out").click();
    await button(other, "Sign in with company").waitFor();
    await cluster.until("tokens", ({ items }) => !items.some((token) => token.login));
  },
  ELSEWHERE_ON_LOOPBACK,
);

scenario(
  "someone without a rule, someone who cancels, and a link with another's code are each told why",
  async ({ page }) => {
    await trustProvider();
    await page.goto("/ui/login?code=stolen&state=guessed");
    await sees(page, "did not begin in this tab");
    await button(page, "Sign in with open").click();
    await page.getByRole("link", { name: "Cancel" }).click();
    await sees(page, "open refused: End-User aborted");
    await button(page, "Sign in with open").click();
    await signInAs(page, "visitor");
    await sees(page, "No rule lets open/visitor@acme.example in");
  },
  ELSEWHERE_ON_LOOPBACK,
);

scenario(
  "the CLI signs in through a browser",
  async ({ page }) => {
    await trustProvider();
    assert.match(await rollfarm(["login"]).outcome(), /^1: .*--provider among company, open/);
    const login = rollfarm(["login", "--provider", "company", "--port", "0"], { BROWSER: "true" });
    const address = await login.address();
    const stray = await fetch(`${new URL(address).searchParams.get("redirect_uri")}?code=x&state=y`);
    assert.equal(stray.status, 400);
    await page.goto(address);
    await signInAs(page, "platform");
    await sees(page, "Signed in to Rollfarm as company/platform@acme.example");
    assert.match(await login.outcome(), /^0: .*\(admin\), until/s);
    assert.match(await rollfarm(["cordon", "n1"]).outcome(), /^0: /);
    assert.match(
      await rollfarm(["events", "--kind", "node"]).outcome(),
      /company\/platform@acme.example +update/,
    );
  },
  ELSEWHERE_ON_LOOPBACK,
);

scenario(
  "the CLI signs in by a device code where there is no browser",
  async ({ page }) => {
    await trustProvider();
    const login = rollfarm(["login", "--provider", "open"]);
    await page.goto(await login.address());
    await button(page, "Continue").click();
    await signInAs(page, "dev");
    assert.match(await login.outcome(), /^0: .*Signed in as open\/dev@acme.example \(viewer\)/s);
  },
  ELSEWHERE_ON_LOOPBACK,
);
