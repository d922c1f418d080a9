/** The addresses of a suite's page. The tests whose names have no slash form the suite with the empty name. */
import { segment } from "../../api/client";

export const suiteOf = (name: string) => (name.includes("/") ? name.slice(0, name.indexOf("/")) : "");

export const suiteTitle = (suite: string) => suite || "Tests in no suite";

export const suiteUrl = (suite: string, run?: string) =>
  `/tests?suite=${segment(suite)}${run ? `&run=${segment(run)}` : ""}`;
