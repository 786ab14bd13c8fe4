# A web service on three of the nodes that have the label role=web.
# Apply it, change GREETING, and apply it again: two pods serve while the third is replaced.
kind: deployment
name: web
replicas: 3
node_selector: role=web
rollout:
  minimum_replicas: 2
  min_healthy_time: 1s
manifest:
  id: web
  launchables:
    server:
      launchable_type: exec
      command:
        - sh
        - -c
        - echo "$GREETING" > index.html && exec python3 -m http.server --bind "$NODE_ADDRESS" "$PORT"
      env:
        GREETING: Hello
  status: {port: auto, path: /, http: true}
