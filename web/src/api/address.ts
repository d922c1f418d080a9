/** The address of the open view. A shared page is a file, so it keeps its view's path and query after the `#`. */
import { navigate, useLocationProperty } from "wouter/use-browser-location";
import { hasServer } from "../standalone/data";

const ANY_ORIGIN = "http://page.invalid";

export const currentAddress = () => new URL(hasServer ? location.href : `${ANY_ORIGIN}/${location.hash.slice(2)}`);

/** The name after the section, as in /runs/NAME. The router decodes only some characters, so it is not asked. */
export const nameInAddress = () => decodeURIComponent(currentAddress().pathname.split("/")[2] ?? "");

function fragmentOf(href: string) {
  const { pathname, search } = new URL(href, currentAddress());
  return `#${pathname}${search}`;
}

const goToFragment = (href: string, options?: { replace?: boolean }) => navigate(fragmentOf(href), options);

/** The router's options for a shared page. */
export const FRAGMENT_ROUTING = {
  hook: (): [string, typeof goToFragment] => [useLocationProperty(() => currentAddress().pathname), goToFragment],
  searchHook: () => useLocationProperty(() => currentAddress().search),
  hrefs: fragmentOf,
};
