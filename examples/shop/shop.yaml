# The shop, for any environment. staging.yaml and production.yaml hold what differs.
kind: variables
values:
  env: null
  replicas: null
  database: null
  version: null
  sha256: null
  artifacts: https://artifacts.example.com
  cleanup_at: "30 2 * * *"
---
kind: deployment
name: shop-${var.env}
labels: {team: shop, env: "${var.env}"}
note: ${var.version}
replicas: ${var.replicas}
node_selector: env=${var.env}
rollout: {min_healthy_time: 2s}
hooks:
  before: {command: [/usr/bin/python3, manage.py, migrate], timeout: 10m}
manifest:
  id: shop-${var.env}
  files:
    settings.toml: {from: "./settings/${var.env}.toml"}
  launchables:
    web:
      launchable_type: exec
      location: ${var.artifacts}/shop-${var.version}.tar.gz
      sha256: ${var.sha256}
      command: [/usr/bin/python3, shop.py]
      env:
        DATABASE: ${var.database}
      secret_env:
        PGUSER: shop-${var.env}-db/user
        PGPASSWORD: shop-${var.env}-db/password
  status: {port: auto, path: /health, http: true, timeout: 10s}
  # A pod goes on serving until the load balancer has heard that it is leaving.
  shutdown_delay: 3s
---
kind: deployment
name: shop-${var.env}-worker
labels: {team: shop, env: "${var.env}"}
note: ${var.version}
# Its code may need the migration.
depends_on: ["shop-${var.env}"]
replicas: 1
node_selector: env=${var.env}
rollout: {min_healthy_time: 2s}
manifest:
  id: shop-${var.env}-worker
  launchables:
    worker:
      launchable_type: exec
      location: ${var.artifacts}/shop-${var.version}.tar.gz
      sha256: ${var.sha256}
      command: [/usr/bin/python3, manage.py, ship]
      env:
        DATABASE: ${var.database}
      secret_env:
        PGUSER: shop-${var.env}-db/user
        PGPASSWORD: shop-${var.env}-db/password
---
kind: task
name: shop-${var.env}-cleanup
labels: {team: shop, env: "${var.env}"}
deployment: shop-${var.env}
command: [/usr/bin/python3, manage.py, cleanup]
schedule: ${var.cleanup_at}
time_zone: Europe/Berlin
---
kind: pod_cluster
name: shop-${var.env}
labels: {team: shop, env: "${var.env}"}
app: shop-${var.env}
annotations: {listen: "8080"}
