import { type ReactNode, useState } from "react";

import type { Rebalance } from "../../api/types";
import { Opener } from "../../ui/Action";
import { Dialog } from "../../ui/Dialog";
import { Choice } from "../../ui/fields";
import { count } from "../../ui/text";

const MOVES_SHOWN = 10;

function Moves({ rebalance: { moves, truncated } }: { rebalance: Rebalance }): ReactNode {
  if (moves.length === 0) return <p>No pod would move.</p>;
  return (
    <ul className="effects" aria-label="What would move">
      {moves.slice(0, MOVES_SHOWN).map(({ from, to }) => (
        <li key={from}>
          The pod on {from} moves to {to}, and stops once it is available there.
        </li>
      ))}
      {moves.length > MOVES_SHOWN && <li>{count(moves.length - MOVES_SHOWN)} more move in the same way.</li>}
      {truncated && <li>More should move. Rebalance again once these have.</li>}
    </ul>
  );
}

function Question({ deployments, onClose }: { deployments: string[]; onClose: () => void }): ReactNode {
  const [name, setName] = useState(deployments[0]!);
  return (
    <Dialog
      label="Rebalance"
      question={`Even out the pods of ${name}?`}
      call={(api) => api.POST("/v1/deployments/{name}/rebalance", { params: { path: { name } } })}
      details={(rebalance) => <Moves rebalance={rebalance} />}
      onClose={onClose}
    >
      {deployments.length > 1 && (
        <Choice label="Deployment" value={name} options={deployments} onChange={setName} />
      )}
    </Dialog>
  );
}

export function RebalanceAction({ deployments }: { deployments: string[] }): ReactNode {
  if (deployments.length === 0) return null;
  return (
    <Opener label="Rebalance">{(close) => <Question deployments={deployments} onClose={close} />}</Opener>
  );
}
