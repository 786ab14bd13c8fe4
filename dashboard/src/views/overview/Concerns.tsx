import type { ReactNode } from "react";
import { Link } from "wouter";

import { isWorkload } from "../../api/kinds";
import type { Concern } from "../../api/types";
import { useIsAdmin } from "../../session/session";
import { Badge } from "../../ui/Badge";
import { Delete } from "../../ui/EditAndDelete";
import { Message } from "../../ui/Message";
import { Section } from "../../ui/Page";
import { ofConcern } from "../../ui/states";
import { Table } from "../../ui/Table";
import { count, words } from "../../ui/text";
import { urls } from "../../urls";

const PAGE = 20;

function titleOf({ kind, name, app }: Concern): string {
  if (isWorkload(kind)) return name!;
  if (kind === "rc" || kind === "roll") return `${kind === "rc" ? "RC" : kind} of ${app}`;
  return name ? `${words(kind)} ${name}` : kind === "cluster" ? "the cluster" : `${words(kind)}s`;
}

function WayOut({ concern: { kind, name, roll, alert } }: { concern: Concern }): ReactNode {
  const isAdmin = useIsAdmin();
  if (roll && kind !== "roll") return <Link href={urls.roll(roll)}>See the release</Link>;
  if (!isAdmin || !name) return null;
  if (kind === "freeze") return <Delete kind="freeze" name={name} />;
  return alert === "node_lost" && <Delete kind="node" name={name} />;
}

export function Concerns({ concerns }: { concerns: Concern[] }): ReactNode {
  if (concerns.length === 0) return null;
  return (
    <Section title="Needs attention" aside={<span className="muted">{count(concerns.length)}</span>}>
      <Table
        rows={concerns}
        pageSize={PAGE}
        keyOf={({ kind, name, summary, message }) => `${kind} ${name ?? message} ${summary}`}
        empty={null}
        columns={{
          What: (concern) => {
            const href = urls.of(concern);
            return (
              <>
                {href ? <Link href={href}>{titleOf(concern)}</Link> : <strong>{titleOf(concern)}</strong>}{" "}
                <Badge {...ofConcern(concern)} />
              </>
            );
          },
          Reason: (concern) => (
            <div className="with-action">
              <span>
                <Message text={concern.message} />
              </span>
              <WayOut concern={concern} />
            </div>
          ),
        }}
      />
    </Section>
  );
}
