// Colours for code. Each line is read by itself, since a diff shows only parts of a file.

import bash from "refractor/bash";
import { refractor } from "refractor/core";
import cpp from "refractor/cpp";
import css from "refractor/css";
import go from "refractor/go";
import java from "refractor/java";
import json from "refractor/json";
import python from "refractor/python";
import ruby from "refractor/ruby";
import rust from "refractor/rust";
import sql from "refractor/sql";
import toml from "refractor/toml";
import typescript from "refractor/typescript";
import yaml from "refractor/yaml";

for (const language of [bash, cpp, css, go, java, json, python, ruby, rust, sql, toml, typescript, yaml]) {
  refractor.register(language);
}
refractor.alias({ cpp: ["cc", "h", "hpp"], rust: "rs", typescript: ["tsx", "jsx", "mjs"] });

/** Some grammars take quadratic time on a long line. */
const LONGEST_LINE = 300;

type Node = ReturnType<typeof refractor.highlight>["children"][number];
type Token = { start: number; end: number; kind?: string };

export function tokens(path: string, text: string): Token[] {
  const language = path.split(".").at(-1) ?? "";
  if (text.length > LONGEST_LINE || !refractor.listLanguages().includes(language))
    return [{ start: 0, end: text.length }];
  const found: Token[] = [];
  const walk = (node: Node, kind?: string) => {
    const start = found.at(-1)?.end ?? 0;
    if (node.type === "text") found.push({ start, end: start + node.value.length, kind });
    if (node.type !== "element") return;
    for (const child of node.children) walk(child, (node.properties.className as string[]).join(" "));
  };
  for (const node of refractor.highlight(text, language).children) walk(node);
  return found;
}
