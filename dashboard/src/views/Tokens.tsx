import { type ReactNode, useState } from "react";

import type { Role, Token, TokenSpec } from "../api/types";
import { Watching } from "../live/Watching";
import { useIsAdmin } from "../session/session";
import { Action, Dialog, Opener } from "../ui/Action";
import { Copy } from "../ui/Copy";
import { Empty, Heading, Page, Section } from "../ui/Page";
import { Table } from "../ui/Table";
import { byName, short } from "../ui/text";
import { useNow } from "../ui/time";
import { Age, Chips } from "../ui/values";

const ROLES: Record<Role, string> = {
  viewer: "Reads everything but secrets, logs and tokens.",
  deployer: "Also reads and changes its apps. It can run code on any host that it is not kept from.",
  releaser: "Also ships versions of its apps from its sources, and steers their releases.",
  admin: "May do everything.",
  join: "Lets any number of hosts join, each under a name that has no token yet.",
  node: "Registers and reports one node, and reads the manifests of its pods.",
  proxy: "Serves the routes, and reads their certificates' private keys.",
};
const DAY_MS = 86_400_000;

const items = (text: string): string[] =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

function NewToken({ onMade, onClose }: { onMade: (token: Token) => void; onClose: () => void }): ReactNode {
  const [openedAt] = useState(useNow());
  const [role, setRole] = useState<Role>("viewer");
  const [text, setText] = useState({
    name: "",
    apps: "",
    node: "",
    labels: "",
    nodes: "",
    users: "",
    types: "",
    sources: "",
    days: "90",
  });
  const field = (key: keyof typeof text, label: string, more: React.ComponentProps<"input">): ReactNode => (
    <label className="field">
      {label}
      <input
        value={text[key]}
        onChange={(event) => setText({ ...text, [key]: event.target.value })}
        {...more}
      />
    </label>
  );
  const hasApps = role === "deployer" || role === "releaser";
  const limit = (typed: string): string[] | undefined =>
    hasApps && items(typed).length > 0 ? items(typed) : undefined;
  const hasLabels = role === "node" || role === "join";
  const labels = items(text.labels).map((label): [string, string] => [
    label.split("=")[0]!,
    label.slice(label.indexOf("=") + 1),
  ]);
  const end = new Date(openedAt + Number(text.days) * DAY_MS);
  const body: TokenSpec = {
    name: text.name,
    role,
    apps: limit(text.apps),
    node_selector: (hasApps && text.nodes.trim()) || undefined,
    users: limit(text.users),
    launchable_types: limit(text.types) as TokenSpec["launchable_types"],
    sources: role === "releaser" ? items(text.sources) : undefined,
    node: role === "node" ? text.node : undefined,
    node_labels: hasLabels && labels.length > 0 ? Object.fromEntries(labels) : undefined,
    expires_at: text.days ? end.toJSON() : undefined,
  };
  return (
    <Dialog
      label="Create"
      question="New token"
      call={(api) => api.POST("/v1/tokens", { body })}
      onDone={onMade}
      onClose={onClose}
    >
      {field("name", "Name", { required: true, placeholder: "who or what will hold it" })}
      <label className="field">
        Role
        <select value={role} onChange={(event) => setRole(event.target.value as Role)}>
          {Object.keys(ROLES).map((one) => (
            <option key={one}>{one}</option>
          ))}
        </select>
      </label>
      <p className="muted">{ROLES[role]}</p>
      {hasApps && field("apps", "Apps", { required: true, placeholder: "shop-*, search" })}
      {role === "releaser" &&
        field("sources", "Sources", { required: true, placeholder: "https://builds.example.com/shop/" })}
      {hasApps && field("nodes", "Only on these nodes", { placeholder: "team=shop" })}
      {hasApps && field("users", "Only as these users", { placeholder: "shop" })}
      {hasApps && field("types", "Only these types of launchable", { placeholder: "container" })}
      {role === "node" && field("node", "Node", { required: true })}
      {hasLabels &&
        field("labels", "The only labels that it may claim", {
          placeholder: "role=web, zone=a",
          pattern: "[^=,]+=[^=,]*(,[^=,]+=[^=,]*)*",
        })}
      {field("days", "Days until it expires (blank for never)", { type: "number", min: 1, max: 3650 })}
    </Dialog>
  );
}

function limitsOf({ node_selector, users, launchable_types, sources }: Token): string {
  const parts = [
    node_selector && `on ${node_selector}`,
    users && `as ${users.join(" or ")}`,
    launchable_types && `of type ${launchable_types.join(" or ")}`,
    sources && `from ${sources.join(", ")}`,
  ];
  return parts.filter(Boolean).join(" ");
}

function Revoke({ token: { id, name, role } }: { token: Token }): ReactNode {
  return (
    <Action
      label="Revoke"
      tone="danger"
      question={`Revoke the token ${name}?`}
      call={(api) => api.DELETE("/v1/tokens/{id}", { params: { path: { id } } })}
    >
      <p>
        It stops working at once, on every server. This cannot be undone.{" "}
        {role === "node" && "Its node will be lost until its agent has a new token."}
      </p>
    </Action>
  );
}

function Tokens({ tokens }: { tokens: readonly Token[] }): ReactNode {
  const [made, setMade] = useState<Token>();
  // A fleet has one for each host, and those are seldom the ones looked for.
  const isNode = (token: Token): number => Number(token.role === "node");
  return (
    <>
      <Heading
        title="Tokens"
        actions={
          <Opener label="New token" tone="primary">
            {(close) => <NewToken onMade={setMade} onClose={close} />}
          </Opener>
        }
      />
      {made?.secret && (
        <Section
          title={`The secret of ${made.name}`}
          aside={<button onClick={() => setMade(undefined)}>Hide</button>}
        >
          <p role="status">Copy it now. It cannot be shown again.</p>
          <Copy label="The secret" text={made.secret} />
        </Section>
      )}
      <div className="card">
        <Table
          rows={tokens.toSorted(
            (one, other) => isNode(one) - isNode(other) || byName(one.name ?? "", other.name ?? ""),
          )}
          keyOf={(token) => token.id}
          empty={
            <Empty title="No tokens yet">
              The server's own admin token is not listed. Make one for each person, pipeline and group of
              hosts.
            </Empty>
          }
          columns={{
            Name: (token) => (
              <span>
                {token.name} <code className="muted">{short(token.id)}</code>
              </span>
            ),
            Role: (token) => token.role,
            For: (token) =>
              (token.node ?? token.node_labels ?? token.apps?.[0]) && (
                <span>
                  {token.node ?? token.apps?.join(", ")} <Chips labels={token.node_labels} />
                  <span className="muted">{limitsOf(token)}</span>
                </span>
              ),
            Expiry: (token) => (token.expires_at ? <Age at={token.expires_at} /> : "never"),
            Made: (token) => (
              <span>
                <Age at={token.created_at} /> by {token.created_by}
              </span>
            ),
            Actions: (token) => <Revoke token={token} />,
          }}
        />
      </div>
    </>
  );
}

export function TokensView(): ReactNode {
  if (!useIsAdmin())
    return (
      <Page title="Tokens">
        <Empty title="Tokens are for admins">Sign in with an admin token to see them.</Empty>
      </Page>
    );
  return <Watching scope={{ kinds: ["token"] }}>{({ token }) => <Tokens tokens={token} />}</Watching>;
}
