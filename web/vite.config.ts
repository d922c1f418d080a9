import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../src/forkmind/server/static",
    license: { fileName: "licenses.md" },
    emptyOutDir: true,
    chunkSizeWarningLimit: 800,
    // Without hashes, a rebuild changes these files instead of adding new ones to git.
    rolldownOptions: {
      checks: { moduleLevelDirective: false },
      output: { entryFileNames: "assets/app.js", assetFileNames: "assets/app[extname]" },
    },
  },
});
