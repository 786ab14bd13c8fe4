import type { ReactNode } from "react";
import { Link } from "wouter";

import type { Run, Task } from "../../api/types";
import { Watching } from "../../live/Watching";
import { useMayCreate, useOwnership } from "../../session/session";
import { Badge } from "../../ui/Badge";
import { CreateLink } from "../../ui/EditAndDelete";
import { Filters, useFilters } from "../../ui/Filters";
import { Message } from "../../ui/Message";
import { Page, Section } from "../../ui/Page";
import { ofRun } from "../../ui/states";
import { Table } from "../../ui/Table";
import { byName, short } from "../../ui/text";
import { Age } from "../../ui/values";
import { urls } from "../../urls";
import { CancelRun, Duration, originOf, RunBadge } from "./Run";
import { RunNow } from "./start";

export function RunTable({ runs, pageSize }: { runs: readonly Run[]; pageSize?: number }): ReactNode {
  const owns = useOwnership();
  return (
    <Table
      rows={runs.toSorted((one, other) => other.created_at.localeCompare(one.created_at))}
      keyOf={({ id }) => id}
      pageSize={pageSize}
      empty={<p className="muted">None. Hooks, tasks and one-off commands each make a run.</p>}
      columns={{
        Run: (run) => (
          <Link href={urls.run(run.id)}>
            {originOf(run)} <code>{short(run.id)}</code>
          </Link>
        ),
        State: (run) => <RunBadge run={run} />,
        Started: ({ status, created_at }) => <Age at={status.started_at ?? created_at} />,
        Took: (run) => <Duration run={run} />,
        Reason:
          runs.some(({ status }) => status.reason) &&
          (({ status }) => <Message text={status.reason?.message} />),
        Actions:
          runs.some(({ app, status }) => owns(app) && !status.finished_at) &&
          ((run) => <CancelRun run={run} />),
      }}
    />
  );
}

export function TaskTable({ tasks }: { tasks: readonly Task[] }): ReactNode {
  const owns = useOwnership();
  return (
    <Table
      rows={tasks.toSorted((one, other) => byName(one.name, other.name))}
      keyOf={({ name }) => name}
      empty={<p className="muted">None. A task runs a command on a schedule, or on request.</p>}
      columns={{
        Task: ({ name }) => <Link href={urls.task(name)}>{name}</Link>,
        Schedule: ({ schedule }) => (schedule ? <code>{schedule}</code> : "on request"),
        Next: ({ suspended, status }) =>
          suspended ? (
            <Badge tone="warn" label="suspended" />
          ) : (
            status.next_run && <Age at={status.next_run} />
          ),
        "Last run": ({ status: { last_run: last } }) =>
          last && (
            <Link href={urls.run(last.id)} className="plain">
              <Badge {...ofRun(last.phase)} /> <Age at={last.created_at} />
            </Link>
          ),
        Reason:
          tasks.some(({ status }) => status.reason) &&
          (({ status }) => <Message text={status.reason?.message} />),
        Actions: tasks.some(({ app }) => owns(app)) && ((task) => owns(task.app) && <RunNow task={task} />),
      }}
    />
  );
}

export function RunsView(): ReactNode {
  const [{ app }, mayCreate] = [useFilters("app"), useMayCreate()];
  return (
    <Page title="Tasks and runs" parent={app ? [urls.app(app), app] : undefined}>
      <Filters fields={{ app: "web" }} />
      <Watching scope={{ kinds: ["task", "run"], app }}>
        {({ task, run }) => (
          <>
            <Section title="Tasks" aside={mayCreate && <CreateLink kind="task" />}>
              <TaskTable tasks={task} />
            </Section>
            <Section title="Runs">
              <RunTable runs={run} />
            </Section>
          </>
        )}
      </Watching>
    </Page>
  );
}
