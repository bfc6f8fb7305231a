import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  plugins: [react()],
  build: {
    outDir: "../src/tilldawn/api/static",
    emptyOutDir: true,
    license: { fileName: "licenses.md" },
    modulePreload: false,
    chunkSizeWarningLimit: 900,
  },
});
