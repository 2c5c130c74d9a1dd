// What the scripts that Node runs ahead of an agent have in common.

// Keeps the agent's own commands from loading the script.
export function stopPreloading() {
  const options = (process.env.NODE_OPTIONS ?? "").replace(/ ?--import=file:\S+\/agents\/\w+\.mjs$/, "");
  if (options) process.env.NODE_OPTIONS = options;
  else delete process.env.NODE_OPTIONS;
}

const write = process.stdout.write.bind(process.stdout); // The agent may replace it.
export const report = (message) => write(JSON.stringify(message) + "\n");
