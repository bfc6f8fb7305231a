// A card's options, for each form that makes cards: by hand, by a watch or on a schedule.

import { useId, useState } from "react";
import type { Schemas } from "../api/client";
import { useAgents, useChoices } from "../api/queries";
import { sendOnEnter } from "../lib/keys";
import { Field, Labelled, Tick } from "../parts/controls";
import type { Typed } from "../parts/Form";

const COMMAND = "(command)";

/** Leaves out what was left blank, so that the project's defaults apply. */
export function cardOf(form: Typed): Schemas["NewCard"] {
  const prompt = form.text("prompt") ?? "";
  const agent = form.text("agent");
  const texts = ["repo", "project", "base", "model", "setup", "check", "score", "timeout"];
  const ticks = ["keep_going", "shift_only", "network", "pr", "lower_is_better", "draft"];
  const fields = {
    ...Object.fromEntries(texts.map((name) => [name, form.text(name)])),
    ...Object.fromEntries(ticks.map((name) => [name, form.ticked(name) || null])),
    ...(agent === COMMAND ? { run: form.text("run") ?? prompt } : { agent }),
    after: form.text("after") && form.list("after").map((id) => Number(id.replace("#", ""))),
    priority: form.number("priority"),
    on: form.text("on") && form.list("on"),
  };
  return { prompt, ...Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null)) };
}

type Props = { placeholder: string; prompt?: string; onPrompt?: (text: string) => void };

export function CardFields({ placeholder, prompt, onPrompt }: Props) {
  // A name in brackets is that of plain commands, which are listed while they are held.
  const agents = useAgents().data?.filter(({ name }) => !name.startsWith("("));
  const repos = useChoices().data?.repos;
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
          <Field label="Base" name="base" placeholder="A branch or a commit" />
          <Field label="Check" name="check" placeholder="A command that must pass" />
          <Field label="Setup" name="setup" placeholder="A command to run first" />
          <Field label="Score" name="score" placeholder="A command that prints a number" />
          <Field label="Time limit" name="timeout" placeholder="Such as 90m" />
          <Field label="Project" name="project" placeholder="Named for the repository" />
          <Field label="After cards" name="after" placeholder="Such as: 12, 14" />
          <Field label="Runner labels" name="on" />
          <Field label="Priority" name="priority" type="number" />
        </div>
        <div className="ticks">
          <Tick label="Keep going all shift" name="keep_going" />
          <Tick label="Only in a shift" name="shift_only" />
          <Tick label="Network" name="network" />
          <Tick label="Pull request" name="pr" />
          <Tick label="A lower score is better" name="lower_is_better" />
          <Tick label="Draft" name="draft" />
        </div>
      </details>
    </>
  );
}
