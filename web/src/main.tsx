import { QueryClient, QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import "@xyflow/react/dist/style.css";
import "./styles/base.css";
import "./styles/pages.css";
import "./styles/graph.css";
import "./styles/inspector.css";
// After the shared styles, so that those of a feature come later and win.
import { App } from "./App";
import { FRAGMENT_ROUTING } from "./api/address";
import { LiveProvider } from "./api/live";
import { watchSignIn } from "./api/signIn";
import { sharedRun } from "./standalone/data";
import { SharedPage } from "./standalone/SharedPage";

// The server is on this machine, so being offline is no reason to wait.
const always = { networkMode: "always" } as const;
const client = new QueryClient({
  defaultOptions: { queries: { ...always, retry: false, staleTime: 5000, gcTime: 30_000 }, mutations: always },
});
watchSignIn(() => void client.invalidateQueries());
const root = document.getElementById("root");

if (root) {
  createRoot(root).render(
    <QueryClientProvider client={client}>
      {sharedRun ? (
        <Router {...FRAGMENT_ROUTING}>
          <SharedPage shared={sharedRun} />
        </Router>
      ) : (
        <LiveProvider>
          <App />
        </LiveProvider>
      )}
    </QueryClientProvider>,
  );
}
