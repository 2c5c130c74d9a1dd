// Runs inside Gemini CLI, for what its ACP server neither shows nor takes. It listens to Gemini's own event emitters.
import { EventEmitter } from "node:events";
import { report, stopPreloading } from "./preload.mjs";

stopPreloading();

// Gemini kills a command after five quiet minutes, which must not undercut tool_timeout. Only the user's own settings
// files can change that. Any other value is theirs, and stands.
const { setTimeout: schedule } = globalThis;
const isQuietCommandTimer = (callback, ms) => ms === 300_000 && String(callback).includes("timeoutController.abort");
globalThis.setTimeout = Object.assign(
  (callback, ms, ...rest) => schedule(callback, isQuietCommandTimer(callback, ms) ? 2 ** 31 - 1 : ms, ...rest),
  schedule,
);

// These totals hold every request: a subagent's, a summary's and the model router's too.
function reportTotals(models) {
  const sum = (count) => Object.values(models).reduce((total, { tokens }) => total + count(tokens), 0);
  report({ type: "totals", input: sum((it) => it.prompt), output: sum((it) => it.candidates + it.thoughts) });
}

// Under ACP, only subagents run their calls through the scheduler.
const stages = new Map();
function reportCall({ status, request, response }, scheduler) {
  const id = `${scheduler}/${request.callId}`;
  const isOver = ["success", "error", "cancelled"].includes(status);
  if (stages.get(id) === "over" || !(isOver || status === "executing")) return;
  if (!stages.has(id)) report({ type: "tool_call", id, name: request.name, args: request.args });
  stages.set(id, isOver ? "over" : "running");
  if (!isOver) return;
  const output = JSON.stringify(response?.responseParts?.map((part) => part.functionResponse?.response) ?? "");
  report({ type: "tool_result", id, output: output.replace(/PGID: \d+/g, ""), error: status !== "success" });
}

const { emit } = EventEmitter.prototype;
EventEmitter.prototype.emit = function (name, value) {
  try {
    if (name === "update" && value?.metrics?.models) reportTotals(value.metrics.models);
    if (name === "tool-calls-update") value.toolCalls.forEach((call) => reportCall(call, value.schedulerId));
    if (name === "mcp-client-update") report({ type: "mcp", servers: [...value.values()].map((it) => it.serverName) });
  } catch {} // A later release may change these shapes, and must still run.
  return emit.apply(this, arguments);
};
