// A real server on its private PostgreSQL, and real agents. Stopping it leaves no process and no folder.

import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmod, mkdtemp, open, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const BINARY =
  process.env.ROLLFARM_BINARY ?? fileURLToPath(new URL("../../../target/debug/rollfarm", import.meta.url));
/** Only a failing test waits this long. */
export const PATIENCE_MS = 60_000;

/** Repeats `check` until it gives something truthy. */
export async function eventually(what, check) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await pause(50)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`timed out waiting until ${what}`);
}

export async function end(child, signal = "SIGTERM") {
  if (child.exitCode !== null || child.signalCode !== null) return;
  child.kill(signal);
  await once(child, "exit");
}

export class Cluster {
  token = randomUUID();
  agents = new Map();
  /** The other processes that end with it. */
  others = [];

  static async start(...options) {
    const cluster = new Cluster();
    cluster.options = options;
    cluster.folder = await mkdtemp(join(tmpdir(), "rollfarm-browser-"));
    // As root, PostgreSQL runs as another user.
    await chmod(cluster.folder, 0o755);
    await cluster.startServer();
    return cluster;
  }

  async #spawn(log, args, env) {
    const file = await open(join(this.folder, log), "w");
    const child = spawn(BINARY, args, {
      env: { PATH: process.env.PATH, HOME: this.folder, ...env },
      stdio: ["ignore", file.fd, file.fd],
    });
    await once(child, "spawn").finally(() => file.close());
    return child;
  }

  async #serve(log, args) {
    const child = await this.#spawn(log, ["serve", ...args], { ROLLFARM_ADMIN_TOKEN: this.token });
    const url = await eventually("the server listens", async () => {
      const text = await readFile(join(this.folder, log), "utf8");
      if (child.exitCode !== null) throw new Error(`the server exited: ${text}`);
      return /listening on (\S+)\n/.exec(text)?.[1];
    });
    return { child, url };
  }

  /** A second time, it takes the same port. */
  async startServer() {
    const listen = this.url ? new URL(this.url).host : "127.0.0.1:0";
    const args = ["--listen", listen, "--data-dir", join(this.folder, "data"), ...this.options];
    ({ child: this.server, url: this.url } = await this.#serve("server.log", args));
  }

  /** Another server, on the first one's database. */
  async addServer(...options) {
    const data = join(this.folder, "data");
    const database = `postgres://rollfarm@/rollfarm?host=${data}/socket`;
    const args = [
      "--listen",
      "127.0.0.1:0",
      "--database-url",
      database,
      "--secret-key-file",
      `${data}/secret-key`,
    ];
    const added = await this.#serve(`server-${this.others.length}.log`, [...args, ...options]);
    this.others.push(added.child);
    return added;
  }

  async stopServer() {
    this.server.kill("SIGCONT");
    await end(this.server);
  }

  async addAgent(node, labels) {
    const args = [
      "agent",
      "--server",
      this.url,
      "--node",
      node,
      "--data-dir",
      join(this.folder, node),
      "--label",
      labels,
    ];
    args.push("--address", "127.0.0.1");
    this.agents.set(node, await this.#spawn(`${node}.log`, args, { ROLLFARM_TOKEN: this.token }));
    await this.until(`nodes/${node}`, () => true);
  }

  /** Returns the ports at which it takes HTTP and HTTPS. */
  async startProxy() {
    const listeners = ["--http", "127.0.0.1:0", "--https", "127.0.0.1:0", "--access-log", "off"];
    const args = ["proxy", "--server", this.url, "--data-dir", join(this.folder, "proxy"), ...listeners];
    this.others.push(await this.#spawn("proxy.log", args, { ROLLFARM_TOKEN: this.token }));
    const [, http, https] = await eventually("the proxy listens", async () => {
      const log = await readFile(join(this.folder, "proxy.log"), "utf8");
      return /http:\/\/127\.0\.0\.1:(\d+), https:\/\/127\.0\.0\.1:(\d+),/.exec(log);
    });
    return { http, https };
  }

  async stop() {
    for (const other of this.others) await end(other, "SIGKILL");
    for (const [node, agent] of this.agents) {
      await end(agent, "SIGKILL");
      await promisify(execFile)(BINARY, ["stop-pods", "--data-dir", join(this.folder, node)]);
    }
    await this.stopServer();
    await rm(this.folder, { recursive: true });
  }

  #fetch(method, path, body) {
    return fetch(`${this.url}/v1/${path}`, {
      method,
      headers: { authorization: `Bearer ${this.token}` },
      body: body && JSON.stringify(body),
    });
  }

  /** The reply to a call that must succeed. */
  async call(method, path, body) {
    const response = await this.#fetch(method, path, body);
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path} gave ${text}`);
    return text ? JSON.parse(text) : undefined;
  }

  until(path, isWanted) {
    return eventually(`${path} is as wanted`, async () => {
      const response = await this.#fetch("GET", path);
      const object = await response.json();
      return response.ok && isWanted(object) && object;
    });
  }

  async grant(token) {
    return (await this.call("POST", "tokens", token)).secret;
  }

  /** Releases a shell script as the deployment `app`, and returns the deployment at once. */
  release(app, script, { manifest, env, secrets, rollout, ...fields } = {}) {
    const main = { launchable_type: "exec", command: ["sh", "-c", script], env, secret_env: secrets };
    return this.call("PUT", `deployments/${app}`, {
      manifest: { id: app, launchables: { main }, ...manifest },
      node_selector: "*",
      replicas: 3,
      rollout: { min_healthy_time: "0s", ...rollout },
      ...fields,
    });
  }

  /** As `release`, and waits for its phase. */
  async released(phase, app, ...wish) {
    const { status } = await this.release(app, ...wish);
    return this.until(
      `deployments/${app}`,
      (now) => now.status.release === status.release && now.status.phase === phase,
    );
  }
}
