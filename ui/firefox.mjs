// Adds, reviews and merges one card in Firefox, for tests/page. Playwright cannot drive a stock Firefox.

import { launch } from "puppeteer-core";

const [executablePath, link, repo, closedPort] = process.argv.slice(2);
// All but loopback goes to a proxy that is not there, so that the browser calls nobody.
const proxy = { type: 1, failover_direct: false, allow_bypass: false, http: "127.0.0.1", ssl: "127.0.0.1" };
const settings = Object.entries({ ...proxy, http_port: Number(closedPort), ssl_port: Number(closedPort) });
const extraPrefsFirefox = Object.fromEntries(
  settings.map(([name, value]) => [`network.proxy.${name}`, value]),
);

const browser = await launch({ browser: "firefox", executablePath, extraPrefsFirefox, timeout: 120_000 });
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => console.log(error.message));
  const find = (tag, text) => page.locator(`::-p-xpath(//${tag}[contains(., "${text}")])`);
  await page.setViewport({ width: 1280, height: 800 });
  await page.goto(link);
  await find("button", "Add the first card").click();
  await page.locator("[name=prompt]").fill("echo fox > den");
  await page.locator("[name=repo]").fill(repo);
  await page.keyboard.press("Enter");
  await find("span", "Added card").wait();
  await find("a", "Inbox").click();
  await find("li//h3/a", "echo fox").click();
  await find("section//code", "fox").wait();
  await find("button", "Merge").click();
  await find("h2", "Nothing waits for you").wait();
} finally {
  await browser.close();
}
