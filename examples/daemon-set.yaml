# One pod on every node, those that join later included. It keeps a note of its host's disk usage.
kind: daemon_set
name: disk-usage
node_selector: "*"
rollout:
  max_in_flight: 25%
  min_healthy_time: 1s
manifest:
  id: disk-usage
  launchables:
    meter:
      launchable_type: exec
      command: [sh, -c, 'while df -P . > usage.txt; do sleep "$SECONDS_BETWEEN"; done']
      env:
        SECONDS_BETWEEN: 60
