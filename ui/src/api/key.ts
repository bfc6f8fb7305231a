// The page's half of the token; the other half is a cookie. See api/signin.py.

export const KEY_HEADER = "Tilldawn-Key";
const STORED = "key";
const WANTED = "wanted address";

export const storedKey = () => localStorage.getItem(STORED);
export const forgetKey = () => localStorage.removeItem(STORED);

/** For a link that was opened before signing in, such as a notification's. */
export function keepAddress() {
  if (location.hash.length > "#/".length) localStorage.setItem(WANTED, location.hash);
}

/** Takes what a sign-in link left in the address. Returns whether that link was no good any more. */
export async function arrive(): Promise<boolean> {
  const left = new URLSearchParams(location.hash.slice(1));
  const key = left.get("key");
  if (key || left.has("spent")) location.replace(localStorage.getItem(WANTED) ?? "#/");
  if (key && (await fitsCookie(key))) {
    localStorage.setItem(STORED, key);
    localStorage.removeItem(WANTED);
  }
  return left.has("spent");
}

/** An old address from the history, or one that another site made up, must not replace a good key. */
async function fitsCookie(key: string): Promise<boolean> {
  if (!/^[0-9a-f]+$/.test(key)) return false;
  const response = await fetch("/api/viewer", { headers: { [KEY_HEADER]: key }, cache: "no-store" });
  await response.arrayBuffer(); // frees the connection
  return response.status !== 401;
}
