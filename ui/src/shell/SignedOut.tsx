import { Sunrise } from "lucide-react";
import { useEffect } from "react";
import { keepAddress } from "../api/key";
import { Copyable } from "../parts/controls";

export function SignedOut({ why }: { why?: string }) {
  useEffect(keepAddress, []);
  return (
    <main className="welcome">
      <Sunrise className="logo" />
      <h1>Sign in to tilldawn</h1>
      <p>{why} Run this on the server's machine, and it opens a link that signs this browser in.</p>
      <Copyable text="tilldawn open" />
    </main>
  );
}
