"""The extension that `loop` loads into pi, for what its RPC mode neither shows nor takes."""

BRIDGE = """\
export default function (pi) {
  const report = (ctx, name, value) => ctx.ui.setStatus(`loop-${name}`, JSON.stringify(value));

  let sampling;
  pi.registerCommand("loop-sampling", { handler: async (json) => { sampling = JSON.parse(json); } });
  pi.on("before_provider_request", ({ payload }, ctx) =>
    sampling && ctx.model?.api === "openai-completions" ? { ...payload, ...sampling } : undefined);

  // pi's events leave out Retry-After, and the headers that say whether a subscription is paying.
  pi.on("after_provider_response", ({ status, headers }, ctx) => {
    if (status >= 400) return report(ctx, "refused", [status, Number(headers["retry-after"])]);
    const unified = (name) => headers[`anthropic-ratelimit-unified-${name}`];
    if (unified("overage-in-use") === "true" || unified("status") === "rejected")
      report(ctx, "overage", Number(unified("reset")));
    for (const window of ["primary", "secondary"])
      if (headers[`x-codex-${window}-used-percent`] >= 100 && /true/i.test(headers["x-codex-credits-has-credits"]))
        report(ctx, "overage", Number(headers[`x-codex-${window}-reset-at`]));
  });

  // It compacts to save work that is under way. Between turns that is left to loop.
  let lastReason;
  pi.on("message_end", ({ message }) => {
    if (message.role === "assistant" && message.stopReason !== "error") lastReason = message.stopReason;
  });
  pi.on("session_before_compact", ({ reason }) =>
    (reason === "overflow" ? lastReason : lastReason === "toolUse") ? undefined : { cancel: true });

  pi.on("before_agent_start", (_, ctx) => {
    if (ctx.model?.provider === "anthropic" && ctx.modelRegistry.isUsingOAuth(ctx.model)) report(ctx, "billed", true);
  });
  pi.on("turn_end", (_, ctx) => {
    const servers = pi.getAllTools().map((tool) => /^mcp__(.+?)__/.exec(tool.name)?.[1]).filter(Boolean);
    if (servers.length) report(ctx, "mcp", [...new Set(servers)]);
  });
  pi.on("tool_call", ({ toolName }, ctx) => {
    const hints = pi.getAllTools().find((tool) => tool.name === toolName)?.annotations;
    if (!toolName.startsWith("mcp__") || !hints?.destructiveHint) return;
    report(ctx, "denied", toolName);
    return { block: true, reason: "This tool is marked destructive, and nobody is here to approve it." };
  });
}
"""
