import { useQuery } from "@tanstack/react-query";
import { useChoices } from "../api/queries";
import { cardQuery } from "../card/queries";
import type { Draft } from "./draft";
import { Field } from "./Field";
import { useForm } from "./Form";
import { type Spec, toValue } from "./specs";

const MAX_OFFERED = 6;

/** A child takes its parent's repository. Otherwise one is filled in only if there is no other to mean. */
export function useRepository(draft: Draft, prefix: string, isNeeded = false): Spec & { isNeeded: boolean } {
  const choices = useChoices().data;
  const after: Spec = { name: `${prefix}after`, label: "", input: "card", is_list: true };
  const [first] = (toValue(after, draft.text(after)) ?? []) as unknown[];
  const hasParent = Number.isInteger(first) && !draft.original;
  const parent = useQuery({ ...cardQuery(Number(first)), enabled: hasParent });
  const isScratch = draft.text({ name: "scratch", label: "" }) === "true";
  const repos = choices?.repos ?? [];
  const mustChoose = hasParent
    ? parent.isPending
    : !draft.original && (!choices || choices.has_demo || repos.length > 1) && !isScratch;
  const only = repos.length === 1 ? repos[0] : undefined;
  return {
    name: `${prefix}repo`,
    label: "Repository",
    input: "path",
    suggestions: repos,
    isNeeded,
    required: mustChoose || isNeeded,
    placeholder: mustChoose || isNeeded ? "Choose one, or type its path" : "None: a scratch folder",
    initial: hasParent ? (parent.data?.repo ?? undefined) : draft.original ? undefined : only,
  };
}

export function RepositoryField({
  spec,
  disabled,
}: {
  spec: ReturnType<typeof useRepository>;
  disabled?: boolean;
}) {
  const { draft } = useForm();
  const choose = (repo: string) => draft.set({ [spec.name]: repo, scratch: String(!repo) });
  return (
    <Field {...spec} disabled={disabled}>
      {spec.required && !draft.text(spec) && (
        <span className="links">
          {spec.suggestions?.slice(0, MAX_OFFERED).map((repo) => (
            <button key={repo} type="button" className="remedy" title={repo} onClick={() => choose(repo)}>
              {repo.split("/").at(-1)}
            </button>
          ))}
          {!spec.isNeeded && (
            <button type="button" className="remedy" onClick={() => choose("")}>
              No repository
            </button>
          )}
        </span>
      )}
    </Field>
  );
}
