import { type ReactNode, useMemo } from "react";
import { Link } from "wouter";

import type { Counts, Freeze, ReleaseTag } from "../../api/types";
import type { Snapshot } from "../../live/tables";
import { useConnection, Watching } from "../../live/Watching";
import { useIsAdmin } from "../../session/session";
import { Action } from "../../ui/Action";
import { Badge, HealthBar, type Standing } from "../../ui/Badge";
import { Notice } from "../../ui/Notice";
import { Empty, Page, Section } from "../../ui/Page";
import { isFinished, ofRc, ofWorkload } from "../../ui/standing";
import { Table } from "../../ui/Table";
import { byName, count, words } from "../../ui/text";
import { useNow } from "../../ui/time";
import { Age, Version } from "../../ui/values";
import { urls } from "../../urls";
import { concerns } from "./concerns";

interface AppRow {
  name: string;
  href: string;
  kind: string;
  standing: Standing;
  sha: string;
  release?: ReleaseTag | null;
  counts: Counts;
  roll?: string | null;
  changedAt: string;
}

function appRows({
  deployment,
  daemon_set,
  rc,
}: Pick<Snapshot, "deployment" | "daemon_set" | "rc">): AppRow[] {
  const released = [...deployment, ...daemon_set].map((workload): AppRow => {
    const { status, name, kind, updated_at } = workload;
    const roll = isFinished(status.phase) ? null : status.roll;
    return {
      name,
      href: urls.workload(workload),
      kind: words(kind),
      standing: ofWorkload(workload),
      sha: status.manifest_sha,
      release: status.manifest_release,
      counts: status,
      roll,
      changedAt: updated_at,
    };
  });
  const loose = rc
    .filter(({ owner, status }) => !owner && status.desired + status.current > 0)
    .map((one): AppRow => ({
      name: one.manifest.id,
      href: urls.rc(one.id),
      kind: "RC",
      standing: ofRc(one),
      sha: one.status.manifest_sha,
      counts: one.status,
      roll: one.status.roll,
      changedAt: one.updated_at,
    }));
  return [...released, ...loose].sort((one, other) => byName(one.name, other.name));
}

function Lift({ freeze: { name } }: { freeze: Freeze }): ReactNode {
  return (
    <Action
      label="Lift"
      question={`Lift the freeze ${name}?`}
      tone="danger"
      call={(api) => api.DELETE("/v1/freezes/{name}", { params: { path: { name } } })}
    >
      <p>The rolls that it holds up go on at once, and new releases are accepted again.</p>
    </Action>
  );
}

function Attention({ objects }: { objects: Snapshot }): ReactNode {
  const [now, isAdmin, isLive] = [useNow(), useIsAdmin(), useConnection() > 0];
  const all = concerns(objects, now);
  if (all.length === 0)
    return isLive && objects.node.length > 0 && <Notice tone="good">Nothing needs attention.</Notice>;
  return (
    <Section title="Needs attention" aside={<span className="muted">{count(all.length)}</span>}>
      <Table
        rows={all}
        keyOf={(concern) => concern.key}
        empty={null}
        columns={{
          What: ({ href, title }) => (href ? <Link href={href}>{title}</Link> : title),
          State: ({ tone, label }) => <Badge tone={tone} label={label} />,
          Reason: ({ reason, freeze }) => (
            <div className="with-action">
              <span>{reason}</span>
              {freeze && isAdmin && <Lift freeze={freeze} />}
            </div>
          ),
        }}
      />
    </Section>
  );
}

function Figure({
  href,
  value,
  of,
  label,
}: {
  href: string;
  value: number;
  of?: number;
  label: string;
}): ReactNode {
  return (
    <Link className="card figure" href={href}>
      <span className="muted">{label}</span>
      <span>
        <strong>{count(value)}</strong>
        {of !== undefined && <span className="muted"> of {count(of)}</span>}
      </span>
    </Link>
  );
}

function Overview({ objects }: { objects: Snapshot }): ReactNode {
  const { deployment, daemon_set, rc, node } = objects;
  const apps = useMemo(() => appRows({ deployment, daemon_set, rc }), [deployment, daemon_set, rc]);
  const total = (field: keyof Counts): number => apps.reduce((sum, app) => sum + (app.counts[field] ?? 0), 0);
  const nextStep =
    node.length === 0 ? (
      <Empty title="No hosts have joined yet">
        Run <code>rollfarm token create hosts --role join</code>. It prints the command that joins a host.
      </Empty>
    ) : (
      <Empty title="No apps yet">
        Describe a deployment in a file and run <code>rollfarm apply -f web.yaml</code>. It appears here at
        once.
      </Empty>
    );
  return (
    <>
      <Attention objects={objects} />
      <div className="figures">
        <Figure href="/ui/pods" label="Healthy pods" value={total("healthy")} of={total("desired")} />
        <Figure
          href="/ui/nodes"
          label="Ready nodes"
          value={node.filter(({ status }) => status.state === "ready").length}
          of={node.length}
        />
        <Figure href="/ui/rolls" label="Rolls under way" value={objects.roll.length} />
      </div>
      <Section title="Apps" aside={<span className="muted">{count(apps.length)}</span>}>
        <Table
          rows={apps}
          keyOf={(app) => app.href}
          empty={nextStep}
          columns={{
            Name: (app) => <Link href={app.href}>{app.name}</Link>,
            State: (app) => (
              <span className="row">
                <Badge {...app.standing} />
                {app.roll && <Link href={urls.roll(app.roll)}>Follow</Link>}
              </span>
            ),
            Healthy: (app) => <HealthBar counts={app.counts} />,
            Version: (app) => <Version sha={app.sha} release={app.release} />,
            Kind: (app) => app.kind,
            Changed: (app) => <Age at={app.changedAt} />,
          }}
        />
      </Section>
    </>
  );
}

export function OverviewView(): ReactNode {
  return (
    <Page title="Overview">
      <Watching
        scope={{
          kinds: ["deployment", "daemon_set", "rc", "roll", "node", "freeze", "alert"],
          unfinished: true,
        }}
      >
        {(objects) => <Overview objects={objects} />}
      </Watching>
    </Page>
  );
}
