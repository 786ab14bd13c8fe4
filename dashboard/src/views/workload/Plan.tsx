import type { ReactNode } from "react";

import type { Preview } from "../../api/types";
import { Notice } from "../../ui/Notice";
import { Table } from "../../ui/Table";
import { count, listed } from "../../ui/text";

const WAVES_SHOWN = 10;

const shown = (value: unknown): ReactNode =>
  value === null ? <span className="muted">none</span> : <code>{JSON.stringify(value)}</code>;

function inWords({ replace, add, remove, hold }: Preview["waves"][number]): string {
  const moves = Object.entries({ replace, add, remove })
    .filter(([, nodes]) => nodes.length > 0)
    .map(([verb, nodes]) => `${verb} on ${listed(nodes)}`);
  return [...moves, ...(hold ? [hold === "manual" ? "wait to be promoted" : `hold for ${hold}`] : [])].join(
    "; ",
  );
}

function Changes({ diff }: { diff: Preview["diff"] }): ReactNode {
  return (
    <Table
      rows={diff}
      keyOf={(change) => change.path}
      empty={null}
      columns={{
        Field: (change) => <code>{change.path}</code>,
        From: (change) => shown(change.from),
        To: (change) => shown(change.to),
      }}
    />
  );
}

export const changesNothing = ({ diff, release }: Preview): boolean => diff.length === 0 && !release;

export function Plan({ preview }: { preview: Preview }): ReactNode {
  const {
    release,
    diff,
    waves,
    truncated,
    blocked,
    excluded,
    warnings,
    since_last_good: sinceLastGood,
  } = preview;
  if (changesNothing(preview)) return <p>This changes nothing.</p>;
  const more = waves.length - WAVES_SHOWN;
  return (
    <>
      <p>
        <strong>
          {release ? `This starts release ${release}.` : "This applies in place, with no release."}
        </strong>
      </p>
      {blocked && <Notice tone="bad">It would stop short. {blocked.message}</Notice>}
      {warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          <span className="capital">{warning}</span>
        </Notice>
      ))}
      <Changes diff={diff} />
      {sinceLastGood && (
        <div>
          <h3>Against release {sinceLastGood.release}, the last good one</h3>
          {sinceLastGood.diff.length === 0 && <p>It is the same version.</p>}
          <Changes diff={sinceLastGood.diff} />
        </div>
      )}
      {waves.length > 0 && (
        <div>
          <h3>In this order</h3>
          <ol className="waves">
            {waves.slice(0, WAVES_SHOWN).map((wave, index) => (
              <li key={index} className="capital">
                {inWords(wave)}
              </li>
            ))}
          </ol>
          {more > 0 && (
            <p className="muted">
              And {truncated && "over "}
              {count(more)} more steps.
            </p>
          )}
        </div>
      )}
      {excluded.length > 0 && (
        <p className="muted">Of the other nodes, {excluded.map(({ why }) => why).join(", ")}.</p>
      )}
    </>
  );
}
