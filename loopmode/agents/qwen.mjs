// Runs inside Qwen Code, which says nothing while it sits out a throttle, a limit or an outage.
import { subscribe } from "node:diagnostics_channel";
import { report, stopPreloading } from "./preload.mjs";

if (process.execArgv.includes("--expose-gc")) stopPreloading(); // Without that flag, this is only its launcher.

const BODY_BYTES = 4000;
const isForModel = ({ method, path }) => method === "POST" && /completions|messages|responses|generateContent/i.test(path);
const refusals = new WeakMap();

subscribe("undici:request:headers", ({ request, response: { statusCode: status, headers } }) => {
  if (!isForModel(request) || !(status === 429 || status >= 500)) return;
  const fields = [...headers].map(String);
  const header = (name) => fields.find((_, index) => index % 2 && fields[index - 1].toLowerCase() === name);
  const isReadable = !header("content-encoding");
  refusals.set(request, { status, seconds: Number(header("retry-after")), isReadable, body: Buffer.alloc(0) });
});

subscribe("undici:request:bodyChunkReceived", ({ request, chunk }) => {
  const refusal = refusals.get(request);
  if (refusal?.isReadable && refusal.body.length < BODY_BYTES) refusal.body = Buffer.concat([refusal.body, chunk]);
});

subscribe("undici:request:trailers", ({ request }) => {
  if (!refusals.has(request)) return;
  const { status, seconds, body } = refusals.get(request);
  report({ type: "retrying", message: `${status} ${body}`, status, retry_seconds: seconds });
});

subscribe("undici:request:error", ({ request, error }) => {
  if (isForModel(request) && error.syscall) report({ type: "retrying", message: `Connection error: ${error.message}` });
});
