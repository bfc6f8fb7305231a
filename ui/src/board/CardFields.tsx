// A card's options, for each form that makes cards: by hand, by a watch or on a schedule.

import { useId, useState } from "react";
import type { Schemas } from "../api/client";
import { useAgents, useChoices } from "../api/queries";
import { sendOnEnter } from "../lib/keys";
import { Field, Labelled, Tick } from "../parts/controls";
import type { Typed } from "../parts/Form";

const COMMAND = "(command)";

/** The form has its own fields for these, or none. All others come from the server's declaration. */
const NOT_GENERATED = ["agent", "run", "model", "repo", "key"];

type OptionField = Schemas["OptionField"];

/** It carries the option's type, so that the form can be read without the declaration. */
const inputName = ({ name, input, is_list }: OptionField) =>
  `option:${name}:${input}:${is_list ? "list" : ""}`;

function readOption(form: Typed, field: string) {
  const [, name, input, isList] = field.split(":");
  if (input === "checkbox") return [name, form.ticked(field) || null];
  if (form.text(field) === null) return [name, null];
  const parse = (text: string) => (input === "number" ? Number(text.replace("#", "")) : text);
  return [name, isList ? form.list(field).map(parse) : parse(form.text(field) ?? "")];
}

/** Leaves out what was left blank, so that the project's defaults apply. */
export function cardOf(form: Typed): Schemas["NewCard"] {
  const prompt = form.text("prompt") ?? "";
  const agent = form.text("agent");
  const options = form.names.filter((name) => name.startsWith("option:"));
  const fields = {
    ...Object.fromEntries(options.map((name) => readOption(form, name))),
    ...(agent === COMMAND ? { run: form.text("run") ?? prompt } : { agent, model: form.text("model") }),
    repo: form.text("repo"),
  };
  return { prompt, ...Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null)) };
}

type Props = { placeholder: string; prompt?: string; onPrompt?: (text: string) => void };

export function CardFields({ placeholder, prompt, onPrompt }: Props) {
  // A name in brackets is that of plain commands, which are listed while they are held.
  const agents = useAgents().data?.filter(({ name }) => !name.startsWith("("));
  const choices = useChoices().data;
  const repos = choices?.repos;
  const options = choices?.options.filter(({ name }) => !NOT_GENERATED.includes(name)) ?? [];
  const [chosenAgent, setAgent] = useState<string>();
  const [chosenRepo, setRepo] = useState<string>();
  // Never the shell by default: what is typed here is mostly prose.
  const agent = chosenAgent ?? (agents?.length === 1 ? agents[0]?.name : "");
  const repoList = useId();
  return (
    <>
      <textarea
        name="prompt"
        className="prompt"
        aria-label="Prompt"
        required
        placeholder={agent === COMMAND ? "A shell command, such as: make test" : placeholder}
        defaultValue={prompt}
        onChange={(event) => onPrompt?.(event.target.value)}
        onKeyDown={sendOnEnter}
      />
      <div className="fields">
        <Labelled label="Agent">
          <select name="agent" value={agent} onChange={(event) => setAgent(event.target.value)}>
            <option value="">{agents?.length === 0 ? "No agent was found" : "The default agent"}</option>
            {agents?.map(({ name }) => (
              <option key={name}>{name}</option>
            ))}
            <option value={COMMAND}>A shell command</option>
          </select>
        </Labelled>
        <Field
          label="Repository"
          name="repo"
          list={repoList}
          required={repos === undefined}
          placeholder={repos ? "None: a scratch folder" : "Loading…"}
          value={chosenRepo ?? repos?.[0] ?? ""}
          onChange={(event) => setRepo(event.target.value)}
        />
        <datalist id={repoList}>
          {repos?.map((repo) => (
            <option key={repo} value={repo} />
          ))}
        </datalist>
      </div>
      <details>
        <summary>More options</summary>
        <div className="fields">
          {agent === COMMAND ? (
            <Field label="Command" name="run" placeholder="The text above" />
          ) : (
            <Field label="Model" name="model" />
          )}
          {options
            .filter(({ input }) => input !== "checkbox")
            .map((option) => (
              <Field
                key={option.name}
                label={option.label}
                name={inputName(option)}
                type={option.is_list ? "text" : option.input}
                placeholder={option.help}
                title={option.help}
              />
            ))}
        </div>
        <div className="ticks">
          {options
            .filter(({ input }) => input === "checkbox")
            .map((option) => (
              <Tick key={option.name} label={option.label} name={inputName(option)} title={option.help} />
            ))}
        </div>
      </details>
    </>
  );
}
