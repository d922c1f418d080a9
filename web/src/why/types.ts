/** Short names for blame's shapes. */
import type { Api } from "../api/types";

export type Report = Api["BlameReport"];
export type Job = Api["BlameJob"];
export type Cause = Report["causes"][number];
export type ChainLink = NonNullable<Cause["via"]>[number];
export type Quote = Api["BlameProgress"]["suspects"][number];
export type Rate = Cause["rateWith"];
