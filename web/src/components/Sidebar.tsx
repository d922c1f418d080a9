/** The parts of the sidebar that the dashboard and a shared page both have. */
import { Moon, Sun } from "lucide-react";
import { useEffect, useState } from "react";
import logo from "../logo.svg?inline";

export const Brand = () => (
  <div className="brand">
    <img src={logo} alt="" /> <span>ForkMind</span>
  </div>
);

export function ThemeButton() {
  const [chosen, setChosen] = useState(() => localStorage.getItem("theme"));
  const dark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  useEffect(() => {
    if (!chosen) return;
    document.documentElement.dataset.theme = chosen;
    localStorage.setItem("theme", chosen);
  }, [chosen]);
  const other = dark ? "light" : "dark";
  return (
    <button type="button" className="quiet" aria-label={`Use the ${other} theme`} onClick={() => setChosen(other)}>
      {dark ? <Sun /> : <Moon />}
    </button>
  );
}
