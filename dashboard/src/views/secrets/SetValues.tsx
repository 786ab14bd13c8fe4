import { type ReactNode, useState } from "react";

import type { Call } from "../../api/client";
import { atVersion } from "../../api/kinds";
import type { Secret } from "../../api/types";
import { Dialog } from "../../ui/Dialog";
import { Check, Field } from "../../ui/fields";
import { Failure } from "../../ui/Notice";
import { itemsOf } from "../../ui/text";

const MOST_BYTES = 100 * 1024;

type Value = string | { base64: string };

interface Entry {
  key: string;
  typed: string;
  /** A file's bytes. It takes the place of what is typed. */
  base64?: string;
  problem?: string;
}

async function fromFile(file: File | undefined): Promise<Pick<Entry, "base64" | "problem">> {
  if (file && (file.size === 0 || file.size > MOST_BYTES))
    return { base64: undefined, problem: `${file.name} must hold from 1 byte to 100 KiB.` };
  const bytes = file && new Uint8Array(await file.arrayBuffer());
  return {
    base64: bytes && btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")),
    problem: undefined,
  };
}

function EntryFields({
  entry,
  keys,
  onChange,
}: {
  entry: Entry;
  keys?: string;
  onChange: (change: Partial<Entry>) => void;
}): ReactNode {
  // A field of one line would drop the line ends of a key or a certificate without a word.
  const refuseLines = (event: React.ClipboardEvent): void => {
    if (!/[\r\n]/.test(event.clipboardData.getData("text").trim())) return;
    event.preventDefault();
    onChange({ problem: "That has several lines. Choose it as a file." });
  };
  return (
    <div className="entry">
      <Field label="Key" list={keys} value={entry.key} onChange={(key) => onChange({ key })} />
      <Field
        label="Value"
        type="password"
        autoComplete="new-password"
        disabled={entry.base64 !== undefined}
        // It has no `value`, which React would copy into the page as an attribute.
        onPaste={refuseLines}
        onChange={(typed) => onChange({ typed, problem: undefined })}
      />
      <label className="field">
        Or a file
        <input type="file" onChange={(event) => void fromFile(event.target.files?.[0]).then(onChange)} />
      </label>
      <Failure message={entry.problem} />
    </div>
  );
}

interface Props {
  /** Without one, it makes a new secret. */
  secret?: Secret;
  app?: string;
  onClose: () => void;
}

export function SetValues({ secret: present, app = "", onClose }: Props): ReactNode {
  const [secret] = useState(present);
  const [name, setName] = useState(secret?.name ?? "");
  const [apps, setApps] = useState(secret?.apps.join(", ") ?? app);
  const [entries, setEntries] = useState<Entry[]>([
    { key: secret?.keys.length === 1 ? secret.keys[0]! : "", typed: "" },
  ]);
  const [releases, setReleases] = useState(true);
  const filled = entries.filter(({ typed, base64 }) => typed || base64);
  const repeated = filled.find(
    ({ key }, index) => key && filled.findIndex((other) => other.key === key) < index,
  );
  const appsIfChanged = itemsOf(apps).join() === secret?.apps.join() ? undefined : itemsOf(apps);
  const write =
    (valueOf: (entry: Entry) => Value): Call<Secret> =>
    (api) => {
      const values = Object.fromEntries(filled.map((entry) => [entry.key, valueOf(entry)]));
      const params = { path: { name }, query: releases ? {} : { release: false } };
      return secret
        ? api.PATCH("/v1/secrets/{name}", {
            params: { ...params, ...atVersion(secret) },
            body: { apps: appsIfChanged, values },
          })
        : api.PUT("/v1/secrets/{name}", {
            params: { ...params, header: { "If-None-Match": "*" } },
            body: { apps: itemsOf(apps), values },
          });
    };
  const change = (index: number, change: Partial<Entry>): void =>
    setEntries((entries) => entries.with(index, { ...entries[index]!, ...change }));
  return (
    <Dialog
      label="Set"
      question={secret ? `Set values of ${name}` : "New secret"}
      call={write(({ typed, base64 }) => (base64 ? { base64 } : typed))}
      shownCall={write(() => "VALUE")}
      isComplete={
        name !== "" &&
        !repeated &&
        filled.every(({ key }) => key) &&
        (filled.length > 0 || (!!secret && !!appsIfChanged))
      }
      onClose={onClose}
    >
      {!secret && <Field label="Name" required placeholder="shop-db" value={name} onChange={setName} />}
      <Field label="Apps that may use it" placeholder="shop*, search" value={apps} onChange={setApps} />
      <datalist id="secret-keys">
        {secret?.keys.map((key) => (
          <option key={key} value={key} />
        ))}
      </datalist>
      {entries.map((entry, index) => (
        <EntryFields key={index} entry={entry} keys="secret-keys" onChange={(part) => change(index, part)} />
      ))}
      <Failure message={repeated && `The key ${repeated.key} is given twice.`} />
      <div className="row">
        <button type="button" onClick={() => setEntries([...entries, { key: "", typed: "" }])}>
          Another key
        </button>
        <span className="muted">Values that are set together are released together.</span>
      </div>
      {secret && (
        <Check checked={releases} onChange={setReleases}>
          Release them now
        </Check>
      )}
    </Dialog>
  );
}
