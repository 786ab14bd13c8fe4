import { type ReactNode, useEffect, useState } from "react";

import type { Release } from "../../api/types";
import { useSession } from "../../session/session";
import { Choice, Field } from "../../ui/fields";
import { Message } from "../../ui/Message";
import { Notice } from "../../ui/Notice";
import { byName, listed, short } from "../../ui/text";
import { noteOf, Version } from "../../ui/values";
import { Follower, type Line, NO_OUTPUT, type Output, type Source } from "./follower";
import { LogLines } from "./LogLines";

const FIRST_LINES = 200;

export const NOT_ALLOWED = <p className="muted">Your token may not read this app's logs.</p>;

function useOutput(sources: readonly Source[]): [Output, Follower] {
  const { api } = useSession();
  const [output, setOutput] = useState(NO_OUTPUT);
  const [follower] = useState(() => new Follower(api, FIRST_LINES, setOutput));
  useEffect(() => follower.follow(sources), [follower, sources]);
  useEffect(() => () => follower.follow([]), [follower]);
  return [output, follower];
}

/** Sources often fail with the same words, which are then shown once. */
function Problems({
  problems,
  showsSource,
}: {
  problems: Output["problems"];
  showsSource: boolean;
}): ReactNode {
  return [...new Set(problems.values())].map((problem) => (
    <Notice key={problem} tone="warn" role="status">
      No new lines
      {showsSource &&
        ` from ${listed([...problems.keys()].filter((name) => problems.get(name) === problem))}`}
      . <Message text={problem} />
    </Notice>
  ));
}

interface Props {
  label: string;
  sources: readonly Source[];
  /** Newest first. They give the versions their names. */
  releases?: readonly Release[];
  isSearchable?: boolean;
  empty?: string;
}

export function Logs({ label, sources, releases = [], isSearchable, empty }: Props): ReactNode {
  const [{ lines, problems, hasAnswer, mayHaveOlder }, follower] = useOutput(sources);
  const [typed, setTyped] = useState("");
  const [program, setProgram] = useState("");
  const [version, setVersion] = useState("");
  const search = typed.toLowerCase();
  const programs = [...new Set(lines.map((line) => line.program))].filter(Boolean).sort(byName);
  const showsSource = sources.length > 1 || lines.some(({ source }) => source !== lines[0]!.source);
  const labelOf = (sha: string): string => {
    const release = releases.find((release) => release.sha === sha);
    const note = release && noteOf(release);
    return note ? `${note} (${short(sha)})` : short(sha);
  };
  const shas = [...new Set(lines.flatMap(({ sha }) => sha ?? []))];
  const chosenSha = shas.find((sha) => labelOf(sha) === version);
  const isShown = (line: Line): boolean =>
    (!chosenSha || line.sha === chosenSha) &&
    (line.startOf
      ? !search
      : (!program || line.program === program) && line.text.toLowerCase().includes(search));
  const nameVersion = ({ at, startOf: sha }: Line): ReactNode => {
    const fitting = releases.filter((release) => release.sha === sha);
    const release = fitting.find((release) => Date.parse(release.at) <= at) ?? fitting.at(-1);
    return <Version sha={sha} release={release && { number: release.number, note: noteOf(release) }} />;
  };
  return (
    <div className="stack">
      {isSearchable && (
        <div className="filters">
          <Field label="Search these lines" type="search" value={typed} onChange={setTyped} />
          {shas.length > 1 && (
            <Choice
              label="Written by"
              any="Any version"
              value={version}
              options={shas.map(labelOf)}
              onChange={setVersion}
            />
          )}
          {programs.length > 1 && (
            <Choice label="Program" any="All" value={program} options={programs} onChange={setProgram} />
          )}
        </div>
      )}
      <Problems problems={problems} showsSource={showsSource} />
      {!hasAnswer && problems.size === 0 && sources.length > 0 && (
        <p className="loading">Asking for its output…</p>
      )}
      {hasAnswer && (
        <LogLines
          label={label}
          lines={lines}
          isShown={isShown}
          nameVersion={nameVersion}
          readOlder={mayHaveOlder ? () => follower.readOlder() : undefined}
          empty={
            search
              ? "None of these lines has that."
              : (empty ?? "It has written nothing yet. New lines appear as they come.")
          }
          showsSource={showsSource}
          showsProgram={programs.length > 1}
          showsVersion={sources.length > 1 && shas.length > 1}
          search={search}
        />
      )}
    </div>
  );
}
