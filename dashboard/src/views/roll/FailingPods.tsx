import type { ReactNode } from "react";
import { Link } from "wouter";

import type { Pod, Roll } from "../../api/types";
import { Message } from "../../ui/Message";
import { Section } from "../../ui/Page";
import { isFinished } from "../../ui/states";
import { count, withoutTerminalCodes } from "../../ui/text";
import { Block } from "../../ui/values";
import { urls } from "../../urls";

/** Enough to see a pattern. */
const SHOWN = 5;

type Failing = Roll["status"]["failing_pods"][number];

/** The roll's new version in this slot, whether it serves or waits beside the old one. */
export const newVersionOf = (pod: Pod, { new_rc }: Roll): NonNullable<Pod["beside"]> | undefined =>
  [pod, pod.beside].find((one) => one?.intent && one.owner?.id === new_rc) ?? undefined;

/** A pod that stays up and never passes its check is still `starting`, so this takes every one that is not healthy. */
function unhealthyNow(roll: Roll, pods: readonly Pod[]): Failing[] {
  return pods.flatMap((pod) => {
    const { status, reality } = newVersionOf(pod, roll) ?? {};
    return status?.reason
      ? [{ node: pod.node, message: status.reason.message, log_tail: reality?.log_tail }]
      : [];
  });
}

/** The pods that failed the roll, as they were then, or else the new ones that are not healthy now. */
export function FailingPods({ roll, pods }: { roll: Roll; pods: readonly Pod[] }): ReactNode {
  const { failing_pods: kept, phase } = roll.status;
  const all =
    kept.length > 0 || isFinished(phase)
      ? kept
      : unhealthyNow(roll, pods).sort((one, other) => Number(!one.log_tail) - Number(!other.log_tail));
  if (all.length === 0) return null;
  // Pods often fail with the same words, which are then shown once.
  const groups = new Map<string, Failing[]>();
  for (const pod of all.slice(0, SHOWN)) {
    const key = JSON.stringify([pod.message, pod.log_tail]);
    groups.set(key, [...(groups.get(key) ?? []), pod]);
  }
  return (
    <Section
      title={
        roll.status.failure?.code === "hook_failed"
          ? "Where its hook failed"
          : kept.length > 0
            ? "Failing pods"
            : "New pods that are not healthy"
      }
      aside={all.length > SHOWN && <Link href={urls.podsOf(roll.app)}>{count(all.length - SHOWN)} more</Link>}
    >
      <ul className="failing">
        {[...groups].map(([key, [first, ...others]]) => (
          <li key={key}>
            <p className="row">
              {[first!, ...others].map(({ node }) => (
                <Link key={node} href={urls.pod({ node, app: roll.app })}>
                  {node}
                </Link>
              ))}
              <span>
                <Message text={first!.message} />
              </span>
            </p>
            {first!.log_tail && (
              <Block label={`The last output on ${first!.node}`}>
                {withoutTerminalCodes(first!.log_tail)}
              </Block>
            )}
          </li>
        ))}
      </ul>
    </Section>
  );
}
