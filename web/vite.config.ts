import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../src/forkmind/server/static",
    license: { fileName: "licenses.md" },
    emptyOutDir: true,
    cssCodeSplit: false,
    chunkSizeWarningLimit: 900,
    // Without hashes, a rebuild changes these files instead of adding new ones to git.
    rolldownOptions: {
      checks: { moduleLevelDirective: false },
      output: {
        entryFileNames: "assets/app.js",
        chunkFileNames: "assets/[name].js",
        assetFileNames: "assets/app[extname]",
      },
    },
  },
});
