// Holds the one stream that all tabs of a browser share.

import { follow, type News } from "./stream";

const tabs = new BroadcastChannel("news");
let following: { key: string; stop: AbortController; connection?: News } | undefined;

function join(key: string) {
  if (following?.key === key) {
    if (following.connection) tabs.postMessage(following.connection);
    return;
  }
  following?.stop.abort();
  const mine: typeof following = { key, stop: new AbortController() };
  following = mine;
  const tell = (news: News) => {
    if ("connection" in news) mine.connection = news;
    tabs.postMessage(news);
  };
  follow(key, tell, mine.stop.signal);
}

addEventListener("connect", (event) => {
  for (const port of (event as MessageEvent).ports) port.onmessage = ({ data }) => join(data);
});
