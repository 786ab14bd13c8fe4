import type { ReactNode } from "react";
import { Link, useSearchParams } from "wouter";

import type { Release, Workload } from "../../api/types";
import { type Read, useRead } from "../../live/useRead";
import { useOwns } from "../../session/session";
import { Badge } from "../../ui/Badge";
import { Loaded, Section } from "../../ui/Page";
import { ofPhase } from "../../ui/standing";
import { Table } from "../../ui/Table";
import { short } from "../../ui/text";
import { Age, noteOf, Version } from "../../ui/values";
import { urls } from "../../urls";
import { RollBackTo } from "./Actions";
import { Diff } from "./Diff";
import { toYaml } from "./yaml";

function useManifest({ sha }: Release): Read<string> {
  return useRead(sha, (api) =>
    api.GET("/v1/manifests/{sha}", { params: { path: { sha } }, parseAs: "text" }),
  );
}

function Between({ from, to }: { from: Release; to: Release }): ReactNode {
  const [before, after] = [useManifest(from), useManifest(to)];
  const text = (release: Release, json: string): string =>
    `node_selector: ${release.node_selector}\nmanifest:\n${toYaml(json, { isObject: false }).replace(/^(?=.)/gm, "  ")}`;
  const show = (older: string, newer: string): ReactNode => (
    <>
      {older === newer && from.node_selector === to.node_selector && from !== to && (
        <p className="muted">
          {from.sha === to.sha
            ? "They are the same."
            : "They differ only in values that your token may not read."}
        </p>
      )}
      <Diff from={older} to={newer} label={`From release ${from.number} to ${to.number}`} />
    </>
  );
  return (
    <Loaded read={before}>
      {(older) => <Loaded read={after}>{(newer) => show(text(from, older), text(to, newer))}</Loaded>}
    </Loaded>
  );
}

function Compare({ releases }: { releases: Release[] }): ReactNode {
  const [params, setParams] = useSearchParams();
  const chosen = (side: string): Release | undefined =>
    releases.find((release) => String(release.number) === params.get(side));
  const sides = { from: chosen("from") ?? releases[1] ?? releases[0]!, to: chosen("to") ?? releases[0]! };
  const picker = (side: "from" | "to"): ReactNode => (
    <label className="check">
      <span className="capital">{side}</span>
      <select
        value={sides[side].number}
        onChange={(event) =>
          setParams(
            { from: String(sides.from.number), to: String(sides.to.number), [side]: event.target.value },
            { replace: true },
          )
        }
      >
        {releases.map((release) => (
          <option key={release.number} value={release.number}>
            {release.number} · {noteOf(release) ?? short(release.sha)}
          </option>
        ))}
      </select>
    </label>
  );
  return (
    <Section
      title={releases.length > 1 ? "Compare releases" : "Manifest"}
      aside={
        releases.length > 1 && (
          <div className="row">
            {picker("from")}
            {picker("to")}
          </div>
        )
      }
    >
      <Between {...sides} />
    </Section>
  );
}

export function Releases({ workload, releases }: { workload: Workload; releases: Release[] }): ReactNode {
  const isOwn = useOwns(workload.manifest.id);
  if (releases.length === 0) return null;
  return (
    <>
      <Section title="Releases">
        <Table
          rows={releases}
          keyOf={(release) => String(release.number)}
          empty={null}
          columns={{
            Release: (release) => <Link href={urls.roll(release.roll)}>Release {release.number}</Link>,
            Outcome: (release) => <Badge {...ofPhase(release.outcome)} />,
            Version: (release) => <Version sha={release.sha} release={{ note: noteOf(release) }} />,
            Who: (release) => (
              <span>
                {release.actor} <span className="muted">({release.cause})</span>
              </span>
            ),
            When: (release) => <Age at={release.at} />,
            Reason: releases.some((release) => release.reason) && ((release) => release.reason?.message),
            Actions:
              isOwn &&
              releases.length > 1 &&
              ((release) =>
                release !== releases[0] && (
                  <RollBackTo workload={workload} release={release} label="Go back to this" />
                )),
          }}
        />
      </Section>
      <Compare releases={releases} />
    </>
  );
}
