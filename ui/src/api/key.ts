// The page's half of the token; the other half is a cookie. See api/signin.py.

export const KEY_HEADER = "Tilldawn-Key";
const STORED = "key";

export const storedKey = () => localStorage.getItem(STORED);
export const forgetKey = () => localStorage.removeItem(STORED);

/** Takes what a sign-in link left in the address. Returns whether that link was no good any more. */
export function arrive(): boolean {
  const left = new URLSearchParams(location.hash.slice(1));
  const key = left.get("key");
  if (key && /^[0-9a-f]+$/.test(key)) localStorage.setItem(STORED, key);
  if (key || left.has("spent")) history.replaceState(null, "", "#/");
  return left.has("spent");
}
