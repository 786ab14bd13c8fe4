# An admin applies this once. It lets the pipelines of one repository ship its main branch, and nothing else.
kind: identity_provider
name: github
issuer: https://token.actions.githubusercontent.com
audience: https://rollfarm.example.com:7640
rules:
  # The id stays with the owner, while a name that is given up can be taken by anyone.
  - claims: {repository: acme/shop, repository_owner_id: "1234", ref: refs/heads/main, event_name: push}
    role: releaser
    apps: [shop]
    sources: [https://builds.example.com/shop/]
    for: 30m
---
kind: identity_provider
name: gitlab
issuer: https://gitlab.com
audience: https://rollfarm.example.com:7640
rules:
  # Without ref_type, a tag named main would match too.
  - claims: {project_id: "5678", ref: main, ref_type: branch, ref_protected: true}
    role: releaser
    apps: [shop]
    sources: [https://builds.example.com/shop/]
    for: 30m
