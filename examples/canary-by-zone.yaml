# A service spread over zones, on nodes that have the labels role=shop and zone=...
# A release replaces one pod and waits for `rollfarm promote shop`. It then finishes that pod's zone
# before it touches the next. If a new pod fails, the old version comes back by itself.
kind: deployment
name: shop
replicas: 4
node_selector: role=shop
spread_by: zone
rollout:
  stages:
    - {replicas: 1, hold: manual}
  domain: zone
  minimum_replicas: 50%
  min_healthy_time: 1s
manifest:
  id: shop
  launchables:
    server:
      launchable_type: exec
      command:
        - sh
        - -c
        - echo "$VERSION" > index.html && exec python3 -m http.server --bind "$NODE_ADDRESS" "$PORT"
      env:
        VERSION: 1.9
  status: {port: auto, path: /, http: true}
