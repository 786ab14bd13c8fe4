# Save this as .github/workflows/release.yml. It needs no secret of Rollfarm's.
name: release
on:
  push:
    branches: [main]
concurrency: release
permissions:
  contents: read
  id-token: write
env:
  ROLLFARM_SERVER: https://rollfarm.example.com:7640
  BUILDS: https://builds.example.com
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      # Your own script, which leaves shop.tar.gz here and at $BUILDS/shop/$GITHUB_SHA.tar.gz.
      - name: Build
        run: ./build-and-upload "$GITHUB_SHA"
      - name: Get the CLI
        run: curl -fsS -o "$RUNNER_TEMP/rollfarm" "$BUILDS/tools/rollfarm" && chmod +x "$RUNNER_TEMP/rollfarm"
      - name: Ship
        shell: bash
        run: |
          ROLLFARM_TOKEN=$(curl -fsS -H "Authorization: Bearer $ACTIONS_ID_TOKEN_REQUEST_TOKEN" \
              -G --data-urlencode "audience=$ROLLFARM_SERVER" "$ACTIONS_ID_TOKEN_REQUEST_URL" |
            jq -r .value | "$RUNNER_TEMP/rollfarm" login --id-token-file - --print-token)
          export ROLLFARM_TOKEN
          "$RUNNER_TEMP/rollfarm" deploy shop --artifact "$BUILDS/shop/$GITHUB_SHA.tar.gz" \
            --sha256 "$(sha256sum shop.tar.gz | cut -c1-64)" --note "${GITHUB_SHA:0:8}"
