import { type ReactNode, useEffect, useRef } from "react";
import { useSearchParams } from "wouter";

import { words } from "./text";

/** The filters in the address, so that a filtered view can be shared. */
export function useFilters<N extends string>(...names: N[]): Partial<Record<N, string>> {
  const [params] = useSearchParams();
  return Object.fromEntries(names.map((name) => [name, params.get(name) || undefined])) as Partial<
    Record<N, string>
  >;
}

/** `fields` has an example for each filter. */
export function Filters({
  fields,
  children,
}: {
  fields: Record<string, string>;
  children?: ReactNode;
}): ReactNode {
  const [params, setParams] = useSearchParams();
  const form = useRef<HTMLFormElement>(null);
  // The fields follow the address, as after Back, without being made anew and losing the focus.
  useEffect(() => form.current?.reset(), [params]);
  const submit = (form: HTMLFormElement): void => {
    const given = [...new FormData(form)].map(([name, value]): [string, string] => [
      name,
      (value as string).trim(),
    ]);
    setParams(given.filter(([, value]) => value));
  };
  return (
    <form
      ref={form}
      className="filters"
      role="search"
      onSubmit={(event) => {
        event.preventDefault();
        submit(event.currentTarget);
      }}
    >
      {Object.entries(fields).map(([name, example]) => (
        <label key={name} className={`field ${name}`}>
          <span className="capital">{words(name)}</span>
          <input
            name={name}
            defaultValue={params.get(name) ?? ""}
            placeholder={example}
            autoCapitalize="none"
            spellCheck={false}
          />
        </label>
      ))}
      {children}
      <button>Filter</button>
    </form>
  );
}
