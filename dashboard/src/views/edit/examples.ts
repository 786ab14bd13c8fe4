// A short example of each kind that is made from text. Its first line says what the kind is for.

import type { WrittenKind } from "../../api/kinds";

const MANIFEST = `manifest:
  id: web
  launchables:
    server:
      launchable_type: exec
      command: [python3, -m, http.server, --bind, "\${NODE_ADDRESS}", "\${PORT}"]
      # For your own build, add its location. For an image, the type is container.
      # location: https://artifacts.example.com/web-1.0.tar.gz
  status: {port: auto, path: /, http: true}`;

export const EXAMPLES: Partial<Record<WrittenKind, string>> = {
  deployment: `# Keeps some copies of a program running, and changes their version safely.
kind: deployment
name: web
replicas: 1
node_selector: "*"
# The new version starts beside the old one, so a release loses no request.
rollout: {strategy: overlap}
${MANIFEST}
`,
  route: `# Sends a host name, or a port, to an app's healthy pods.
kind: route
name: web
deployment: web
hosts: [web.example.com]
# tls: auto
`,
  task: `# Runs a command of an app on a schedule, or on request.
kind: task
name: web-nightly
deployment: web
command: [echo, good night]
schedule: "30 2 * * *"
time_zone: UTC
`,
  daemon_set: `# Keeps one copy of a program on every matching host.
kind: daemon_set
name: uptime
node_selector: "*"
manifest:
  id: uptime
  launchables:
    main:
      launchable_type: exec
      command: [sh, -c, "while sleep 60; do cat /proc/loadavg; done"]
`,
  pod_cluster: `# Tells a load balancer of your own which pods to use.
kind: pod_cluster
name: web
app: web
`,
  rc: `# Keeps copies of one fixed version. A deployment makes its own, so few people need this.
replicas: 1
node_selector: "*"
${MANIFEST}
`,
  roll: `# Moves the pods of one RC to another. A deployment makes its own.
old_rc: THE-ID-OF-AN-RC
new_rc:
  node_selector: "*"
${MANIFEST.replace(/^/gm, "  ")}
`,
  freeze: `# Stops the releases of some apps, or of all.
kind: freeze
name: incident
apps: ["*"]
message: Ask whoever is on call.
# until: 2027-03-01T18:00:00Z
`,
  webhook: `# Sends alerts to a chat or a pager.
kind: webhook
name: chat
url: https://hooks.example.com/rollfarm
`,
  metric_source: `# Names a Prometheus that answers the queries of gates.
kind: metric_source
name: prometheus
url: http://prometheus.example.com:9090
`,
  identity_provider: `# Lets people and pipelines sign in without a stored token.
kind: identity_provider
name: company
issuer: https://login.example.com
client_id: rollfarm
rules:
  - {claims: {groups: platform}, role: admin}
`,
};

/** Only an admin may write these. */
export const FOR_ADMINS: WrittenKind[] = ["freeze", "webhook", "metric_source", "identity_provider", "node"];

export const purposeOf = (example: string): string => example.slice("# ".length, example.indexOf("\n"));
