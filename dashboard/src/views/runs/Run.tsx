import type { ReactNode } from "react";
import { Link } from "wouter";

import { byId } from "../../api/ids";
import type { Run } from "../../api/types";
import { Watching } from "../../live/Watching";
import { useOwns } from "../../session/session";
import { Action } from "../../ui/Action";
import { Badge } from "../../ui/Badge";
import { Delete } from "../../ui/EditAndDelete";
import { Message } from "../../ui/Message";
import { Notice } from "../../ui/Notice";
import { Heading, Missing, Section } from "../../ui/Page";
import { ofRun } from "../../ui/states";
import { commandLine, short, withoutTerminalCodes } from "../../ui/text";
import { roughly, useNow } from "../../ui/time";
import { Age, AppLink, Block, Facts, Version } from "../../ui/values";
import { urls } from "../../urls";
import { Logs, NOT_ALLOWED } from "../logs/Logs";
import * as sources from "../logs/sources";
import { WithApp } from "../WithApp";

const RUNS: [string, string] = ["/ui/runs", "Runs"];

const goesOn = ({ status }: Run): boolean =>
  status.phase === "pending" || status.phase === "running" || !!status.retry_at;

export function originOf({ task, deployment, hook, app }: Run): string {
  if (task) return `task ${task}`;
  return hook ? `${hook} hook of ${deployment}` : `command in ${deployment ?? app}`;
}

export function Duration({ run: { status } }: { run: Run }): ReactNode {
  const now = useNow();
  const end = status.finished_at ? Date.parse(status.finished_at) : now;
  return status.started_at && roughly(Math.max(end - Date.parse(status.started_at), 1000));
}

export function RunBadge({ run }: { run: Run }): ReactNode {
  const isStopping = run.cancel_requested && run.status.phase === "running";
  return isStopping ? <Badge tone="warn" label="stopping" /> : <Badge {...ofRun(run.status.phase)} />;
}

export function CancelRun({ run, label = "Cancel" }: { run: Run; label?: string }): ReactNode {
  const { id } = run;
  if (!useOwns(run.app) || !goesOn(run) || run.cancel_requested) return null;
  return (
    <Action
      label={label}
      tone="danger"
      question={`Cancel this run of the ${originOf(run)}?`}
      call={(api) => api.POST("/v1/runs/{id}/cancel", { params: { path: { id } } })}
    />
  );
}

export function RunOutput({ run, isSearchable }: { run: Run; isSearchable?: boolean }): ReactNode {
  const [mayRead, { started_at, log_tail, phase }] = [useOwns(run.app), run.status];
  if (mayRead && started_at) {
    const empty = phase === "running" ? undefined : "It wrote nothing.";
    return (
      <Logs
        label={`The output of run ${short(run.id)}`}
        sources={[sources.ofRun(run)]}
        isSearchable={isSearchable}
        empty={empty}
      />
    );
  }
  // A releaser gets the last lines of a hook that failed, and no more.
  if (log_tail) return <Block label="Its last output">{withoutTerminalCodes(log_tail)}</Block>;
  return started_at ? NOT_ALLOWED : <p className="muted">It has not started.</p>;
}

function RunPage({ run }: { run: Run }): ReactNode {
  const [{ id, app, status }, isOwn] = [run, useOwns(run.app)];
  return (
    <>
      <Heading
        title={`Run ${short(id)} of the ${originOf(run)}`}
        parent={run.task ? [urls.task(run.task), run.task] : [urls.runsOf(app), `Runs of ${app}`]}
        badge={
          <span role="status">
            <RunBadge run={run} />
          </span>
        }
        actions={
          goesOn(run) ? (
            <CancelRun run={run} />
          ) : (
            isOwn && <Delete kind="run" name={id} then={urls.runsOf(app)} />
          )
        }
      />
      {status.reason && (
        <Notice tone={ofRun(status.phase).tone}>
          <Message text={status.reason.message} />
        </Notice>
      )}
      {run.cancel_requested && status.phase === "running" && (
        <Notice tone="warn">
          It has been told to stop. If it does not, it is killed after its <code>restart_timeout</code>.
        </Notice>
      )}
      <Section title="Run">
        <Facts
          facts={{
            Command: run.command.length > 0 && <code>{commandLine(run.command)}</code>,
            App: <AppLink app={app} />,
            Version: (
              <Version sha={run.manifest_sha} release={run.release ? { number: run.release } : undefined} />
            ),
            Node: status.node && <Link href={urls.node(status.node)}>{status.node}</Link>,
            "Asked for": (
              <span>
                <Age at={run.created_at} /> by {run.actor}
              </span>
            ),
            Duration: status.started_at && <Duration run={run} />,
            "Exit code": status.exit_code,
            Attempt: run.attempt > 1 && run.attempt,
            Retry: status.retried_as ? (
              <Link href={urls.run(status.retried_as)}>Run {short(status.retried_as)}</Link>
            ) : (
              status.retry_at && <Age at={status.retry_at} />
            ),
          }}
        />
      </Section>
      <Section title="Output">
        <RunOutput run={run} isSearchable />
      </Section>
    </>
  );
}

export function RunView({ id }: { id: string }): ReactNode {
  const what = `run ${short(id)}`;
  return (
    <WithApp<Run> what={what} parent={RUNS} call={byId("run", id)}>
      {(first) => (
        <Watching scope={{ kinds: ["run"], app: first.app }}>
          {(objects) => {
            const run = objects.run.find((one) => one.id === first.id);
            return run ? <RunPage run={run} /> : <Missing what={what} parent={RUNS} />;
          }}
        </Watching>
      )}
    </WithApp>
  );
}
