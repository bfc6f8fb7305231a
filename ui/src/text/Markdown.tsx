import { memo } from "react";
import Parsed, { type Components } from "react-markdown";
import gfm from "remark-gfm";
import { WebLink } from "../parts/CardLinks";

/** Some texts take quadratic time to parse. */
const MAX_LENGTH = 20_000;
const PLUGINS = [gfm];

const Heading: Components["h1"] = ({ children }) => <p className="heading">{children}</p>;

const COMPONENTS: Components = {
  a: ({ href, children }) => <WebLink url={href}>{children}</WebLink>,
  // Loading it would tell its host that the text was read, and could carry data out in its address.
  img: ({ src, alt }) => <WebLink url={src}>[image: {alt || src}]</WebLink>,
  input: ({ checked }) => (checked ? "☑" : "☐"),
  ...Object.fromEntries([1, 2, 3, 4, 5, 6].map((level) => [`h${level}`, Heading])),
};

const INLINE = ["code", "em", "strong", "del"];

/** One line of an agent's prose, within a line of the page. */
export const InlineMarkdown = memo(({ text }: { text: string }) => (
  <Parsed remarkPlugins={PLUGINS} allowedElements={INLINE} unwrapDisallowed>
    {text}
  </Parsed>
));

/** An agent's prose. HTML in it stays text. */
export const Markdown = memo(({ text }: { text: string }) => (
  <div className="markdown">
    {text.length > MAX_LENGTH ? (
      <p>{text}</p>
    ) : (
      <Parsed remarkPlugins={PLUGINS} components={COMPONENTS}>
        {text}
      </Parsed>
    )}
  </div>
));
