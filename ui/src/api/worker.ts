// Holds the one stream that all tabs of a browser share.

import { follow, type News } from "./stream";

// Not a BroadcastChannel: a new tab's may open too late for the answer to its first message.
const tabs = new Set<MessagePort>();
let following: { key: string; stop: AbortController; connection?: News } | undefined;

function join(tab: MessagePort, key: string) {
  tabs.add(tab);
  if (following?.key === key) {
    if (following.connection) tab.postMessage(following.connection);
    return;
  }
  following?.stop.abort();
  const mine: typeof following = { key, stop: new AbortController() };
  following = mine;
  const tell = (news: News) => {
    if ("connection" in news) mine.connection = news;
    for (const each of tabs) each.postMessage(news);
  };
  follow(key, tell, mine.stop.signal);
}

addEventListener("connect", (event) => {
  for (const port of (event as MessageEvent).ports) port.onmessage = ({ data }) => join(port, data);
});
