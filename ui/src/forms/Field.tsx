import { type ChangeEvent, type ReactNode, useId, useLayoutEffect } from "react";
import { useOptions } from "../api/queries";
import { sendOnEnter } from "../lib/keys";
import { Message, withoutFlags } from "../text/Message";
import { useForm } from "./Form";
import { hasLines, type Spec } from "./specs";

type Props = Spec & {
  disabled?: boolean;
  /** The form's large first field, where Enter sends. */
  isMain?: boolean;
  children?: ReactNode;
};

export function Field({ disabled, isMain, children, ...spec }: Props) {
  const { draft, errors } = useForm();
  const { name, label, input, required, placeholder, suggestions } = spec;
  const id = useId();
  const options = useOptions();
  useLayoutEffect(() => {
    if (disabled) return;
    draft.shown.set(name, spec);
    return () => void draft.shown.delete(name);
  });
  // The dialog's title says what it is for.
  const isAlone = name === "prompt" && !draft.original;
  const error = errors[name];
  const followsProject = Boolean(spec.on_in?.length) && draft.text(spec) === "";
  const help = followsProject ? `${spec.help} On by default in ${spec.on_in?.join(", ")}.` : spec.help;
  const shared = { id, name, disabled, "aria-invalid": Boolean(error), "aria-describedby": `${id}-note` };
  const typing = {
    ...shared,
    required,
    value: draft.text(spec),
    onChange: (event: ChangeEvent<{ value: string }>) => draft.set({ [name]: event.target.value }),
  };
  const values = spec.values?.map((each) => (typeof each === "string" ? [each, each] : each)) ?? [];

  return (
    <div className="field" data-input={isMain ? "main" : input}>
      {input === "checkbox" && (
        <input
          {...shared}
          type="checkbox"
          ref={(box) => {
            if (box) box.indeterminate = followsProject;
          }}
          checked={draft.text(spec) === "true"}
          onChange={(event) => draft.set({ [name]: String(event.target.checked) })}
        />
      )}
      <label htmlFor={id} className={isMain && isAlone ? "unseen" : undefined}>
        {label}
      </label>
      {input === "checkbox" ? null : values.length > 0 ? (
        <select {...typing}>
          {values.map(([value, words]) => (
            <option key={value} value={value}>
              {words}
            </option>
          ))}
        </select>
      ) : hasLines(spec) ? (
        <textarea
          {...typing}
          rows={1}
          spellCheck={Boolean(isMain)}
          placeholder={placeholder}
          onKeyDown={isMain && !draft.original ? sendOnEnter : undefined}
        />
      ) : (
        <input
          {...typing}
          autoComplete="off"
          autoCapitalize="none"
          spellCheck={false}
          placeholder={placeholder}
          list={suggestions && `${id}-list`}
        />
      )}
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((each) => (
            <option key={each} value={each} />
          ))}
        </datalist>
      )}
      {error ? (
        <small id={`${id}-note`} data-tone="bad" role="alert">
          <Message text={withoutFlags(error, options)} />
        </small>
      ) : (
        help && <small id={`${id}-note`}>{help}</small>
      )}
      {children}
    </div>
  );
}

export const Fields = ({ specs, three }: { specs: Spec[]; three?: boolean }) => (
  <div className={three ? "fields three" : "fields"}>
    {specs.map((spec) => (
      <Field key={spec.name} {...spec} />
    ))}
  </div>
);
