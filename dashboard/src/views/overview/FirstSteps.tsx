import type { ReactNode } from "react";
import { Link } from "wouter";

import { useMayCreate } from "../../session/session";
import { Icon } from "../../ui/Notice";
import { Section } from "../../ui/Page";
import { plural } from "../../ui/text";
import { urls } from "../../urls";
import { JoinHost } from "../nodes/JoinHost";

function Step({
  number,
  title,
  isDone,
  children,
}: {
  number: number;
  title: string;
  isDone?: boolean;
  children: ReactNode;
}): ReactNode {
  return (
    <li className={isDone ? "passed" : undefined}>
      <span className="number">{isDone ? <Icon tone="good" /> : number}</span>
      <div className="stack">
        <h3>{title}</h3>
        {children}
      </div>
    </li>
  );
}

/** What a cluster with no app shows in place of its apps. */
export function FirstSteps({ nodes }: { nodes: number }): ReactNode {
  const mayCreate = useMayCreate();
  return (
    <Section title="First steps">
      <ol className="first-steps">
        <Step number={1} title="Join a host" isDone={nodes > 0}>
          <p role="status">
            {nodes > 0 ? (
              <>
                The cluster has <Link href="/ui/nodes">{plural(nodes, "host")}</Link>.
              </>
            ) : (
              "Each host runs an agent, which starts your programs and checks them. None has joined yet."
            )}
          </p>
          <JoinHost isPrimary={nodes === 0} />
        </Step>
        <Step number={2} title="Ship an app">
          <p>
            A deployment says what to run, and how many copies. Begin with the example here, or put it in a
            file and run <code>rollfarm apply -f web.yaml</code>.
          </p>
          {mayCreate && (
            <p>
              <Link className={nodes > 0 ? "button primary" : "button"} href={urls.create("deployment")}>
                Start from an example
              </Link>
            </p>
          )}
        </Step>
        <Step number={3} title="Give it an address">
          <p>
            The app's page then offers a route, which sends a host name to its healthy copies through{" "}
            <code>rollfarm proxy</code>.
          </p>
        </Step>
      </ol>
    </Section>
  );
}
