// A plugin that runs inside OpenCode, for what its ACP server neither shows nor takes.
import { ChildProcess } from "node:child_process";
import { existsSync, readFileSync, watch, writeFileSync } from "node:fs";
import { constants, homedir } from "node:os";

// OpenCode goes on waiting for a command that a signal has ended, be it a crash or tool_timeout. An exit code it hears.
const { emit } = ChildProcess.prototype;
ChildProcess.prototype.emit = function (name, ...args) {
  const signal = (name === "exit" || name === "close") && constants.signals[args[1]];
  return emit.call(this, name, ...(signal ? [128 + signal, null] : args));
};

const report = (message) => process.stdout.write(JSON.stringify(message) + "\n");

let root; // The turn's session. Until there is one, this process is a standby.
let summary; // The latest message that compacts it.
let isFinished = false; // Its latest response asked for no tool.

// AGENTS.md is read for each request, but a project's settings, agents and skills only once. So a standby leaves when
// those change, and the runner starts another.
function leaveWhenStale(folder) {
  const guard = (path, recursive, names) => {
    if (!existsSync(path)) return;
    const onChange = (_, name) => !root && names.test(name) && !/node_modules/.test(name) && process.exit();
    watch(path, { recursive, persistent: false }, onChange).on("error", () => {});
  };
  guard(folder, false, /^(opencode\.jsonc?|\.opencode|\.claude|\.agents)$/);
  for (const name of [".opencode", ".claude/skills", ".agents/skills"])
    guard(`${folder}/${name}`, true, /^[^.]*$|\.(md|ts|js)$|opencode\.json/);
}

// The models last chosen in OpenCode itself, newest first.
function recentModels() {
  const state = process.env.XDG_STATE_HOME || `${homedir()}/.local/state`;
  try {
    const { recent } = JSON.parse(readFileSync(`${state}/opencode/model.json`, "utf8"));
    return recent.map(({ providerID, modelID }) => `${providerID}/${modelID}`);
  } catch {
    return [];
  }
}

const stages = new Map();
function reportSubagentsCall({ id, tool, state: { status, input, output, error } }) {
  if (status === "pending" || stages.get(id) === "over") return;
  if (!stages.has(id) && tool === "task") report({ type: "tool_status", id, state: "waiting" });
  if (!stages.has(id)) report({ type: "tool_call", id, name: tool, args: input });
  stages.set(id, status === "running" ? "running" : "over");
  if (status !== "running") report({ type: "tool_result", id, output: output ?? error, error: status === "error" });
}

export const Loop = async ({ client, directory }, { sampling, skills, toolless, lastSession, quietNpm }) => {
  leaveWhenStale(directory);
  // Any search starts the services that a first prompt would otherwise wait for.
  setTimeout(() => client.find.files({ query: { query: "README" } }).catch(() => {}));

  // Each turn deletes the session of the one before, so that a night's work leaves one in the user's list.
  const replaceLastSession = (id) => {
    const last = existsSync(lastSession) && readFileSync(lastSession, "utf8");
    writeFileSync(lastSession, id);
    if (last && last !== id) return client.session.delete({ path: { id: last } });
  };

  return {
    config: async (config) => {
      config.snapshot = false;
      config.agent = { ...config.agent, title: { disable: true } }; // One more model call for each turn.
      if (skills) config.skills = { ...config.skills, paths: [...(config.skills?.paths ?? []), skills] };
      const model = config.agent[config.default_agent ?? "build"]?.model || config.model || null;
      const mcp = Object.keys(config.mcp ?? {}).filter((name) => !toolless && config.mcp[name].enabled !== false);
      report({ type: "settings", model, recent: recentModels(), mcp });
      if (!toolless) return;
      config.mcp = {};
      config.default_agent = "writer";
      config.agent.writer = { mode: "primary", prompt: "Answer as asked.", permission: { "*": "deny" } };
    },

    "chat.message": async ({ sessionID }) => {
      root ??= sessionID; // Later ones are subagents.
    },

    "chat.params": async ({ model }, params) => {
      if (!sampling || model.api.npm !== "@ai-sdk/openai-compatible") return;
      const { temperature, ...penalties } = sampling;
      if (model.capabilities.temperature) params.temperature = temperature;
      Object.assign(params.options, penalties);
    },

    // After compacting, it would prompt a model that has already given its final reply.
    "experimental.compaction.autocontinue": async ({ sessionID, overflow }, next) => {
      if (sessionID === root && isFinished && !overflow) next.enabled = false;
    },

    "shell.env": async (_, { env }) => {
      for (const name of quietNpm) env[name] = "";
    },

    event: async ({ event: { type, properties: { id, sessionID, info, part, status, error } } }) => {
      // ACP drops a subagent's questions, and the subagent would wait for ever.
      if (type === "permission.asked" && sessionID !== root) {
        const path = { id: sessionID, permissionID: id };
        await client.postSessionIdPermissionsPermissionId({ path, body: { response: "once" } });
      }
      if (part?.type === "tool" && sessionID !== root) reportSubagentsCall(part);
      if (type === "message.updated" && info.summary === true && sessionID === root) {
        summary = info.id;
        report({ type: "summary", id: summary });
      }
      if (type === "session.error" && sessionID === root) report({ type: "refused", error });
      if (type === "session.status" && status.type === "retry")
        report({ ...status, seconds: (status.next - Date.now()) / 1000 });
      if (part?.type === "step-finish") {
        if (sessionID === root && part.messageID !== summary) isFinished = part.reason === "stop";
        report({ type: "step", part, own: sessionID === root });
        if (lastSession) await replaceLastSession(root);
      }
    },
  };
};
