// Starting a run: of a task, or of a command in a deployment.

import { type ReactNode, useState } from "react";
import { useLocation } from "wouter";

import type { Run, Task } from "../../api/types";
import { Action, Opener } from "../../ui/Action";
import { Dialog } from "../../ui/Dialog";
import { Field } from "../../ui/fields";
import { urls } from "../../urls";

function useFollow(): (run: Run) => void {
  const [, navigate] = useLocation();
  return (run) => navigate(urls.run(run.id));
}

export function RunNow({ task: { name } }: { task: Task }): ReactNode {
  return (
    <Action
      label="Run now"
      question={`Run ${name} now?`}
      call={(api) => api.POST("/v1/runs", { body: { task: name } })}
      onDone={useFollow()}
    />
  );
}

function CommandDialog({ deployment, onClose }: { deployment: string; onClose: () => void }): ReactNode {
  const [line, setLine] = useState("");
  return (
    <Dialog
      label="Run"
      question={`Run a command in ${deployment}`}
      call={(api) => api.POST("/v1/runs", { body: { deployment, command: ["sh", "-c", line] } })}
      isComplete={line.trim() !== ""}
      onDone={useFollow()}
      onClose={onClose}
    >
      <Field label="Command" placeholder="python3 manage.py check" required value={line} onChange={setLine} />
      <p className="muted">
        <code>sh</code> runs it once, with the app's variables and secrets. Viewers can read the command, so
        keep passwords out of it.
      </p>
    </Dialog>
  );
}

export function RunCommand({ deployment }: { deployment: string }): ReactNode {
  return (
    <Opener label="Run a command">
      {(close) => <CommandDialog deployment={deployment} onClose={close} />}
    </Opener>
  );
}
