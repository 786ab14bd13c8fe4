import type { ReactNode } from "react";
import { Link, useLocation } from "wouter";

import { hasId, isWorkload, remove, type WrittenKind } from "../api/kinds";
import { urls } from "../urls";
import { ForcibleAction } from "./ForcibleAction";
import { short, words } from "./text";

interface Props {
  kind: WrittenKind;
  name: string;
  /** The one that the page shows. Any other is not deleted. */
  version?: number;
  /** Where to go once it has been deleted. */
  then?: string;
}

export function Edit({ kind, name }: Props): ReactNode {
  return (
    <Link className="button" href={urls.edit(kind, name)}>
      Edit
    </Link>
  );
}

export function Delete({
  kind,
  name,
  version,
  then,
  label = "Delete",
}: Props & { label?: string }): ReactNode {
  const [, navigate] = useLocation();
  const mayHavePods = isWorkload(kind) || kind === "rc" || kind === "node";
  return (
    <ForcibleAction
      label={label}
      tone="danger"
      question={`${label} the ${words(kind)} ${hasId(kind) ? short(name) : name}?`}
      call={(force) => remove(kind, name, version, force)}
      force={mayHavePods && "Force it: stop its pods at once, with no floor"}
      onDone={() => then && navigate(then)}
    />
  );
}

export function EditAndDelete(props: Props): ReactNode {
  return (
    <span className="row">
      <Edit {...props} />
      <Delete {...props} />
    </span>
  );
}

export function CreateLink({ kind, deployment }: { kind: WrittenKind; deployment?: string }): ReactNode {
  return (
    <Link className="button" href={urls.create(kind, deployment)}>
      New {words(kind)}
    </Link>
  );
}
