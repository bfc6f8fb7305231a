// The one form for a card's options, built from their declaration. Add, Edit and every trigger use it.

import type { Schemas } from "../api/client";
import { useAgents, useIsOwner, useOptions } from "../api/queries";
import type { Draft } from "./draft";
import { Field } from "./Field";
import { useForm } from "./Form";
import { RepositoryField, useRepository } from "./RepositoryField";
import { type Spec, type Values, valueAt } from "./specs";

type Option = Schemas["OptionField"];

const SHELL = "(command)";
/** These have fields of their own above the others, or none. */
const NOT_GENERATED = ["agent", "run", "repo", "key"];
const FOR_AGENTS = ["model", "skills", "fallback"];
const NAME_AGENTS = ["fallback", "reviewer"];

function shellOf(draft: Draft, prefix: string) {
  const [run, prompt] = ["run", "prompt"].map((name) => valueAt(draft.original, prefix + name));
  const agent = draft.text({ name: `${prefix}agent`, label: "", initial: run ? SHELL : undefined });
  const isShell = agent === SHELL;
  /** A card from the command line may have a description beside its command. */
  const hasBoth = isShell && Boolean(run) && run !== prompt;
  return { wasShell: Boolean(run), isShell, hasBoth };
}

/** The form's request. A shell card's one text is both its prompt and its command. */
export function withCard<Body>(draft: Draft, prefix = ""): Body {
  const body = draft.changes();
  const { wasShell, isShell, hasBoth } = shellOf(draft, prefix);
  const card = { ...((prefix ? body.card : body) as Values | undefined) };
  if (isShell) delete card.agent;
  if (isShell && !hasBoth && (!wasShell || "prompt" in card))
    card.run = draft.text({ name: `${prefix}prompt`, label: "" }).trim();
  if (wasShell && !isShell) card.run = null;
  if (!prefix) return card as Body;
  return { ...body, card: Object.keys(card).length > 0 ? card : undefined } as Body;
}

/** Whether a field is the one that the flag in a message's advice stands for. */
export const fieldOfFlag = (options: Option[], flag: string | null) => (name: string) =>
  name.split(".").at(-1) === options.find((option) => option.flag === flag)?.name;

type Props = {
  /** `card.` where the card is a trigger's template. */
  prefix?: "" | "card.";
  placeholder?: string;
  /** For a form that has its own text, such as a list to import. */
  hasPrompt?: boolean;
  needsRepository?: boolean;
  /** For what only an agent can do, such as making a plan. */
  needsAgent?: boolean;
  /** Left out, since the server would refuse them. */
  without?: (option: Option) => boolean;
  /** Shown, but not to be changed now. */
  isLocked?: (name: string) => boolean;
  /** These can be changed, but not cleared. */
  required?: string[];
  /** Whether it acts with a limited token's rights, whoever fills it in. */
  isLimited?: boolean;
};

export function CardFields({
  prefix = "",
  placeholder,
  hasPrompt = true,
  needsRepository,
  needsAgent = !hasPrompt,
  without,
  isLocked,
  required = [],
  isLimited,
}: Props) {
  const { draft } = useForm();
  // A name in brackets is that of plain commands, which are listed while they are held.
  const agents = useAgents().data?.flatMap(({ name }) => (name.startsWith("(") ? [] : name));
  const mayGrant = useIsOwner() && !isLimited;
  const repo = useRepository(draft, prefix, needsRepository);
  const { wasShell, isShell, hasBoth } = shellOf(draft, prefix);
  const all = useOptions();
  const options = all.filter(
    (option) =>
      !NOT_GENERATED.includes(option.name) &&
      !without?.(option) &&
      (mayGrant || !option.is_grant) &&
      (draft.text(repo).trim() || !option.needs_repository) &&
      !(isShell && FOR_AGENTS.includes(option.name)),
  );
  const own = valueAt(draft.original, `${prefix}agent`) as string | null | undefined;
  const main = hasBoth ? "run" : "prompt";
  const field = (spec: Spec) => (
    <Field key={spec.name} {...spec} name={prefix + spec.name} disabled={isLocked?.(spec.name)} />
  );

  return (
    <>
      {hasPrompt && (
        <Field
          isMain
          name={prefix + main}
          label={hasBoth ? "Command" : isShell ? "Prompt, which is run as a shell command" : "Prompt"}
          input="lines"
          required
          placeholder={isShell ? "A shell command, such as: make test" : placeholder}
          disabled={isLocked?.(main)}
        />
      )}
      <div className="fields">
        {field({
          name: "agent",
          label: "Agent",
          // Never the shell by default: what is typed here is mostly prose.
          initial: wasShell ? SHELL : !draft.original && agents?.length === 1 ? agents[0] : undefined,
          values: [
            ["", agents?.length === 0 ? "No agent was found" : "The default agent"],
            ...new Set([...(agents ?? []), ...(own ? [own] : [])]),
            ...(needsAgent ? [] : [[SHELL, "A shell command"] as [string, string]]),
          ],
        })}
        {!all.some((option) => option.name === "repo" && without?.(option)) && (
          <RepositoryField spec={repo} disabled={isLocked?.("repo")} />
        )}
      </div>
      <details open={Boolean(draft.original) || undefined}>
        <summary>
          More options{" "}
          <Given
            labels={options
              .filter(
                ({ name }) =>
                  !draft.original && draft.text({ name: prefix + name, label: "" }).replace("false", ""),
              )
              .map(({ label }) => label)}
          />
        </summary>
        {[...new Set(options.map(({ group }) => group))].map((group, index) => (
          <fieldset key={group} className="fields">
            <legend>{group}</legend>
            {hasBoth &&
              index === 0 &&
              field({
                name: "prompt",
                label: "Prompt",
                input: "lines",
                required: true,
                help: "Not run: it is the standard input.",
              })}
            {options
              .filter((option) => option.group === group)
              .map((option) =>
                field({
                  ...option,
                  required: required.includes(option.name),
                  values: option.values.length > 0 ? [["", "The default"], ...option.values] : undefined,
                  suggestions: NAME_AGENTS.includes(option.name) ? agents : undefined,
                  placeholder: !option.is_list
                    ? undefined
                    : option.input === "path"
                      ? "One on each line"
                      : "With commas between",
                }),
              )}
          </fieldset>
        ))}
        {!draft.original && <small>Blank options take the project's defaults.</small>}
      </details>
    </>
  );
}

/** What is folded away must not come as a surprise. */
const Given = ({ labels }: { labels: string[] }) =>
  labels.length > 0 && <strong>({labels.join(", ")})</strong>;
