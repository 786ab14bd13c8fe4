// Programs to release, and traffic for them.

import { execFileSync } from "node:child_process";
import { get } from "node:http";
import { setTimeout as pause } from "node:timers/promises";

export const SERVE = "exec sleep 600";

/** It passes its check whatever happens. With BROKEN, it fails every other request and says why. */
const WEB_SERVER = `
  const { PORT, VERSION, BROKEN } = process.env;
  console.log("listening as " + VERSION);
  require("node:http").createServer((request, response) => {
    if (BROKEN && request.url !== "/health") {
      console.log("\\x1b[31mcannot reach the payment service\\x1b[0m");
      response.statusCode = 500;
    }
    response.end(VERSION);
  }).listen(PORT, "127.0.0.1");`;

/** The arguments of `Cluster.release`, after the app, for a web server. */
export const webServer = (VERSION, { env, ...fields } = {}) => [
  'exec "$NODE" -e "$APP"',
  {
    note: VERSION,
    replicas: 2,
    env: { VERSION, APP: WEB_SERVER, NODE: process.execPath, ...env },
    manifest: { status: { port: "auto", path: "/health", http: true } },
    ...fields,
  },
];

/** The key and a certificate for 127.0.0.1, in one text. */
export function selfSigned() {
  const options =
    "req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=site -addext subjectAltName=IP:127.0.0.1";
  return execFileSync("openssl", options.split(" "), { encoding: "utf8", stdio: "pipe" });
}

export const visitSite = (port, host) =>
  new Promise((resolve, reject) => {
    get({ host: "127.0.0.1", port, headers: { host } }, async (response) =>
      resolve((await response.toArray()).join("")),
    ).on("error", reject);
  });

const MOST_VISITS = 10_000;

/** Keeps sending requests through the proxy while `work` runs. */
export async function underLoad(port, host, work) {
  let isOver = false;
  const visiting = (async () => {
    for (let visits = 0; !isOver && visits < MOST_VISITS; visits++)
      await Promise.all([visitSite(port, host), pause(10)]);
  })();
  try {
    return await work();
  } finally {
    isOver = true;
    await visiting;
  }
}
