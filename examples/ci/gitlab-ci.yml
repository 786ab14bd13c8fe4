# Save this as .gitlab-ci.yml. It needs no secret of Rollfarm's.
variables:
  ROLLFARM_SERVER: https://rollfarm.example.com:7640
  BUILDS: https://builds.example.com

release:
  rules:
    - if: $CI_COMMIT_BRANCH == "main"
  resource_group: release
  id_tokens:
    ID_TOKEN:
      aud: https://rollfarm.example.com:7640
  before_script:
    # Your own script, which leaves shop.tar.gz here and at $BUILDS/shop/$CI_COMMIT_SHA.tar.gz.
    - ./build-and-upload "$CI_COMMIT_SHA"
    - curl -fsS -o rollfarm "$BUILDS/tools/rollfarm" && chmod +x rollfarm
  script:
    - ROLLFARM_TOKEN=$(echo "$ID_TOKEN" | ./rollfarm login --id-token-file - --print-token)
    - export ROLLFARM_TOKEN
    - >-
      ./rollfarm deploy shop --artifact "$BUILDS/shop/$CI_COMMIT_SHA.tar.gz"
      --sha256 "$(sha256sum shop.tar.gz | cut -c1-64)" --note "$CI_COMMIT_SHORT_SHA"
