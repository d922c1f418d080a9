import { Archive, Columns2, FlaskConical, GitFork, MessagesSquare, Milestone, Terminal } from "lucide-react";
import { lazy, Suspense } from "react";
import { Link, Route, Switch, useLocation } from "wouter";
import { nameInAddress } from "./api/address";
import { useDemo, useHealth } from "./api/hooks";
import { Capsules } from "./capsules/Capsules";
import { CapsuleView } from "./capsules/CapsuleView";
import { Boundary } from "./components/Boundary";
import { Connection, SignedInUser } from "./components/Connection";
import { Brand, ThemeButton } from "./components/Sidebar";
import { SignIn } from "./components/SignIn";
import { Empty } from "./components/States";
import { Tests } from "./pins/Tests";
import { Compare } from "./views/Compare";
import { Conversations } from "./views/Conversations";
import { NodeView } from "./views/NodeView";
import { Runs } from "./views/Runs";
import { RunView } from "./views/RunView";

const Workspace = lazy(() => import("./spaces/Workspace"));
const LivePage = lazy(() => import("./live/LivePage"));
const WORKSPACE = /^\/(?:spaces|sessions)(?:\/|$)/;

// A new section also needs a route below, and its path in `_PAGES` of server/dashboard.py.
const SECTIONS = [
  { href: "/", label: "Conversations", icon: MessagesSquare, matches: /^\/(node\/|$)/ },
  { href: "/runs", label: "Runs", icon: Terminal, matches: /^\/runs/ },
  { href: "/live", label: "Live branches", icon: GitFork, matches: /^\/live/ },
  { href: "/spaces", label: "Spaces", icon: Milestone, matches: WORKSPACE },
  { href: "/tests", label: "Tests", icon: FlaskConical, matches: /^\/tests/ },
  { href: "/capsules", label: "Capsules", icon: Archive, matches: /^\/capsules/ },
  { href: "/compare", label: "Compare", icon: Columns2, matches: /^\/compare/ },
];

export function App() {
  const [location] = useLocation();
  const health = useHealth().data;
  const demo = useDemo().data;
  return (
    <div className="shell">
      <nav className="sidebar" aria-label="Sections">
        <Brand />
        {SECTIONS.map(({ href, label, icon: Icon, matches }) => (
          <Link key={href} href={href} aria-current={matches.test(location) ? "page" : undefined}>
            <Icon /> <span>{label}</span>
          </Link>
        ))}
        <div className="grow" />
        {demo?.demo && (
          <p className="aside">
            This is the demo. Its model is a scripted mock with example prices, and nothing is kept.
          </p>
        )}
        <SignedInUser />
        <div className="row">
          <Connection />
          <ThemeButton />
        </div>
      </nav>
      <main>
        <SignIn />
        {health && !health.ok && (
          <p className="notice error" role="alert">
            Recording is impaired. {health.store.error ?? `${health.store.lost} calls could not be kept.`}
          </p>
        )}
        <Boundary
          key={WORKSPACE.test(location) ? "spaces" : location.split("/")[1]}
          fallback={
            <Empty title="This view could not be drawn">
              <p>
                Reload the page. <code>forkmind show</code> reads the same history.
              </p>
            </Empty>
          }
        >
          <Switch>
            <Route path="/runs" component={Runs} />
            <Route path="/runs/:run">{({ run }) => <RunView key={run} run={nameInAddress()} />}</Route>
            <Route path="/node/:ref">{() => <NodeView nodeRef={nameInAddress()} />}</Route>
            <Route path={WORKSPACE}>
              {() => (
                <Suspense>
                  <Workspace
                    kind={location.split("/")[1] === "sessions" ? "session" : "space"}
                    name={nameInAddress()}
                  />
                </Suspense>
              )}
            </Route>
            <Route path="/live">
              <Suspense>
                <LivePage />
              </Suspense>
            </Route>
            <Route path="/tests" component={Tests} />
            <Route path="/capsules" component={Capsules} />
            <Route path="/capsules/:id">{({ id }) => <CapsuleView key={id} id={nameInAddress()} />}</Route>
            <Route path="/compare" component={Compare} />
            <Route component={Conversations} />
          </Switch>
        </Boundary>
      </main>
    </div>
  );
}
