// Editing a wish. The text is the user's: no refusal, outage or other person's change ever replaces it.

import { type ReactNode, useEffect, useState } from "react";
import { useLocation } from "wouter";

import { asApiError, type Call, send } from "../../api/client";
import type { Preview, Workload } from "../../api/types";
import { asYaml, atVersion, routeOf } from "../../api/workloads";
import { useRead } from "../../live/useRead";
import { useConnection } from "../../live/Watching";
import { useOwns, useSession } from "../../session/session";
import { Curl } from "../../ui/Copy";
import { Notice } from "../../ui/Notice";
import { Heading, Loaded, Section } from "../../ui/Page";
import { urls } from "../../urls";
import { Diff } from "./Diff";
import { changesNothing, Plan } from "./Plan";
import { type Address, WithWorkload } from "./WithWorkload";
import { toYaml } from "./yaml";

/** The object at one version, as it is edited. */
interface Base {
  version: number;
  app: string;
  yaml: string;
}

interface Draft {
  base: Base;
  text: string;
}

function baseOf(json: string): Base {
  const { version, manifest } = JSON.parse(json) as Workload;
  return { version, app: manifest.id, yaml: toYaml(json, { isObject: true }) };
}

/** Drafts hold secrets, so they are kept in memory alone. They outlive a look at another view, and a new sign-in under the same name. */
const drafts = new Map<string, Draft>();

addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());

function useDraft(key: string, newest: Base): [Draft, (draft: Draft) => void] {
  const [draft, setDraft] = useState(drafts.get(key) ?? { base: newest, text: newest.yaml });
  const isUntouched = draft.text === draft.base.yaml;
  if (isUntouched && newest.version > draft.base.version) setDraft({ base: newest, text: newest.yaml });
  useEffect(() => {
    if (isUntouched) drafts.delete(key);
    else drafts.set(key, draft);
  }, [key, draft, isUntouched]);
  return [draft, setDraft];
}

function Editor({
  address,
  newest,
  isDeleted,
}: {
  address: Address;
  newest: Base;
  isDeleted: boolean;
}): ReactNode {
  const [{ api, info }, isLive, [, navigate]] = [useSession(), useConnection() > 0, useLocation()];
  const [{ kind, name }, home] = [address, urls.workload(address)];
  const draftKey = `${info.caller.role} ${info.caller.name} ${home}`;
  const [draft, setDraft] = useDraft(draftKey, newest);
  const [isUnanswered, setUnanswered] = useState(false);
  const [plan, setPlan] = useState<{ of: Draft; preview: Preview }>();
  const [problem, setProblem] = useState<string>();
  const [isBusy, setBusy] = useState(false);
  const [{ base, text }, isOwn] = [draft, useOwns(newest.app)];
  const hasLostRace = newest.version > base.version && !isBusy;
  const preview = plan?.of === draft && !hasLostRace && !isDeleted ? plan.preview : undefined;
  const put: Call<Workload> = (api) =>
    api.PUT(routeOf(kind), { params: atVersion({ name, version: base.version }), ...asYaml(text) });

  const attempt = async (work: () => Promise<void>): Promise<void> => {
    if (isBusy) return;
    setBusy(true);
    setProblem(undefined);
    await work().catch((cause) => {
      const error = asApiError(cause);
      setProblem(
        error.status === 412
          ? "Nothing was applied, because someone else changed it first. Your text is kept."
          : error.message,
      );
    });
    setBusy(false);
  };
  const makePlan = async (): Promise<void> => {
    const preview: Preview = await send(api, (api) =>
      api.POST(`${routeOf(kind)}/plan`, { params: { path: { name } }, ...asYaml(text) }),
    );
    if (typeof preview.other_name === "string") {
      setProblem(
        `This page changes ${name}, but the text is named ${preview.other_name}. ` +
          "To make a copy, save the text and use rollfarm apply.",
      );
    } else {
      setPlan({ of: draft, preview });
    }
  };
  const apply = async (): Promise<void> => {
    const applied = await send(api, put).catch((error) => {
      setUnanswered(asApiError(error).isTransient);
      throw error;
    });
    drafts.delete(draftKey);
    navigate(preview?.release ? urls.roll(applied.status.roll) : home);
  };

  if (!isOwn) return <Notice tone="warn">Your token may not change this app.</Notice>;
  return (
    <>
      {hasLostRace && (
        <Section title={isUnanswered ? "It has changed" : "Someone else has changed it"}>
          <Notice tone="warn" role="alert">
            {isUnanswered
              ? "Your apply got no answer, so the change below may be your own."
              : "It was changed while you were editing."}{" "}
            Your text is kept. Applying it would undo whatever of this change it does not have.
          </Notice>
          <Diff from={base.yaml} to={newest.yaml} label="Their change" />
          <div className="row">
            <button onClick={() => setDraft({ base: newest, text })}>Go on with my text</button>
            <button className="risky" onClick={() => setDraft({ base: newest, text: newest.yaml })}>
              Discard it, and edit theirs
            </button>
          </div>
        </Section>
      )}
      <div className="split even">
        <Section title="YAML">
          <textarea
            className="editor"
            aria-label="YAML text"
            value={text}
            wrap="off"
            spellCheck={false}
            autoCapitalize="none"
            onChange={(event) => setDraft({ base, text: event.target.value })}
          />
          <div className="row">
            <button
              className={preview ? undefined : "primary"}
              disabled={!isLive || hasLostRace || isDeleted}
              onClick={() => void attempt(makePlan)}
            >
              Show the plan
            </button>
            {text !== base.yaml && <span className="muted">Not applied yet.</span>}
          </div>
        </Section>
        <Section title="Plan">
          {problem && (
            <Notice tone="bad" role="alert">
              {problem}
            </Notice>
          )}
          <div className="stack" aria-live="polite">
            {preview ? (
              <Plan preview={preview} />
            ) : (
              <p className="muted">Nothing is applied until you have seen what it would do.</p>
            )}
          </div>
          {preview && !changesNothing(preview) && (
            <>
              <Curl call={put} />
              <div className="row">
                <button className="primary" disabled={isBusy || !isLive} onClick={() => void attempt(apply)}>
                  Apply
                </button>
              </div>
            </>
          )}
        </Section>
      </div>
    </>
  );
}

function EditPage({ address, version }: { address: Address; version?: number }): ReactNode {
  const { kind, name } = address;
  const { data, error } = useRead(
    name,
    (api) => api.GET(routeOf(kind), { params: { path: { name } }, parseAs: "text" }),
    { after: version },
  );
  const [last, setLast] = useState<{ json: string; base: Base }>();
  if (data !== undefined && data !== last?.json) setLast({ json: data, base: baseOf(data) });
  return (
    <>
      <Heading title={`Edit ${name}`} parent={[urls.workload(address), name]} />
      {version === undefined && (
        <Notice tone="bad" role="alert">
          It has been deleted. Your text is kept here, so that you can copy it.
        </Notice>
      )}
      <Loaded read={{ data: last?.base, error }}>
        {(newest) => <Editor address={address} newest={newest} isDeleted={version === undefined} />}
      </Loaded>
    </>
  );
}

export default function EditView(address: Address): ReactNode {
  return (
    <WithWorkload {...address} also={[]}>
      {(workload) => <EditPage address={address} version={workload?.version} />}
    </WithWorkload>
  );
}
