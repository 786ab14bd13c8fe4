import type { ReactNode } from "react";
import { Link } from "wouter";

import type { Rc, Roll } from "../../api/types";
import { Section } from "../../ui/Page";
import { short, words } from "../../ui/text";
import { Age, Facts, Version } from "../../ui/values";
import { urls } from "../../urls";

export function Settings({ roll, oldRc, newRc }: { roll: Roll; oldRc?: Rc; newRc?: Rc }): ReactNode {
  const link = (rc: Rc | undefined): ReactNode =>
    rc && (
      <span>
        <Version sha={rc.status.manifest_sha} release={rc.release} /> in{" "}
        <Link href={urls.rc(rc.id)}>RC {short(rc.id)}</Link>
      </span>
    );
  return (
    <Section title="Settings">
      <Facts
        facts={{
          Roll: <code>{roll.id}</code>,
          Started: <Age at={roll.created_at} />,
          To: link(newRc),
          "A rollback goes to": link(oldRc),
          Strategy: words(roll.strategy ?? "in_place"),
          "Minimum replicas": roll.minimum_replicas,
          "Max surge": roll.max_surge,
          "Max in flight": roll.max_in_flight,
          "Min healthy time": roll.min_healthy_time,
          "Progress deadline": roll.progress_deadline,
          "Max failures": roll.max_failures,
          "On failure": roll.on_failure,
          Domain: roll.domain && `${roll.domain}${roll.status.domain ? `, now ${roll.status.domain}` : ""}`,
          Server: roll.status.farm,
        }}
      />
    </Section>
  );
}
