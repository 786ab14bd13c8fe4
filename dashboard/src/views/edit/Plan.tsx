import { type ReactNode, useMemo } from "react";

import type { Preview } from "../../api/types";
import { Message } from "../../ui/Message";
import { Notice, Warnings } from "../../ui/Notice";
import { Table } from "../../ui/Table";
import { commandLine, count, listed } from "../../ui/text";
import { sourceIn } from "./yaml";

const WAVES_SHOWN = 10;
const ABSENT = <span className="muted">none</span>;

function inWords({ beside = [], replace, add, remove, hold }: Preview["waves"][number]): string {
  const moves = Object.entries({ "start beside the old version": beside, replace, add, remove })
    .filter(([, nodes]) => nodes.length > 0)
    .map(([verb, nodes]) => `${verb} on ${listed(nodes)}`);
  return [...moves, ...(hold ? [hold === "manual" ? "wait to be promoted" : `hold for ${hold}`] : [])].join(
    "; ",
  );
}

/** `source` gives a value as the server wrote it, since a parsed one may have lost digits. */
function Changes({
  diff,
  source,
}: {
  diff: Preview["diff"];
  source: (index: number, side: string) => string;
}): ReactNode {
  return (
    <Table
      rows={diff.map((change, index) => ({ ...change, index }))}
      keyOf={({ index }) => String(index)}
      empty={null}
      columns={{
        Field: ({ path }) => <code>{path}</code>,
        From: ({ added, index }) => (added ? ABSENT : <code>{source(index, "from")}</code>),
        To: ({ removed, index }) => (removed ? ABSENT : <code>{source(index, "to")}</code>),
      }}
    />
  );
}

function Steps({ preview: { waves, truncated, hooks } }: { preview: Preview }): ReactNode {
  const more = waves.length - WAVES_SHOWN;
  const hook = (command: string[] | undefined): ReactNode =>
    command && (
      <li>
        Run <code>{commandLine(command)}</code>
      </li>
    );
  if (waves.length === 0 && !hooks) return null;
  return (
    <div>
      <h3>In this order</h3>
      <ol className="waves">
        {hook(hooks?.before?.command)}
        {waves.slice(0, WAVES_SHOWN).map((wave, index) => (
          <li key={index} className="capital">
            {inWords(wave)}
          </li>
        ))}
        {more > 0 && (
          <li>
            Take {truncated && "over "}
            {count(more)} more steps
          </li>
        )}
        {hook(hooks?.after?.command)}
      </ol>
    </div>
  );
}

/** The plan of a deployment or a daemon set, from the text of the server's reply. */
export function Plan({ json }: { json: string }): ReactNode {
  const [preview, source] = useMemo(() => [JSON.parse(json) as Preview, sourceIn(json)] as const, [json]);
  const { release, diff, blocked, excluded, warnings, since_last_good: sinceLastGood } = preview;
  return (
    <>
      <p>
        <strong>
          {release
            ? `This starts release ${release}.`
            : diff.length > 0
              ? "This applies in place, with no release."
              : "This changes nothing."}
        </strong>
      </p>
      {blocked && (
        <Notice tone="bad">
          It would stop short. <Message text={blocked.message} />
        </Notice>
      )}
      <Warnings warnings={warnings} />
      <Changes diff={diff} source={(...path) => source(["diff", ...path])} />
      {sinceLastGood && (
        <div>
          <h3>Against release {sinceLastGood.release}, the last good one</h3>
          {sinceLastGood.diff.length === 0 && <p>It is the same version.</p>}
          <Changes
            diff={sinceLastGood.diff}
            source={(...path) => source(["since_last_good", "diff", ...path])}
          />
        </div>
      )}
      <Steps preview={preview} />
      {excluded.length > 0 && (
        <p className="muted">Of the other nodes, {excluded.map(({ why }) => why).join(", ")}.</p>
      )}
    </>
  );
}
