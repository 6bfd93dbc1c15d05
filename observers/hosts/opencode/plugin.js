// OpenCode repeats a message and its parts at each change. Only these states are translated.
function matters({ type, properties: { part, info } }) {
  if (type === "message.updated") return info.role === "assistant" && info.time.completed;
  if (type !== "message.part.updated") return Object.hasOwn(hooks, type);
  if (part.type === "text") return part.time?.end && !part.synthetic;
  if (part.type !== "tool") return false;
  return part.state.status === "error" || (part.tool === "task" && part.state.status === "running");
}

// Only new work opens a session. What an exit cuts short still reports after `dispose`.
const OPENING = [
  "session.created",
  "chat.message",
  "tool.execute.before",
  "experimental.session.compacting",
];

export default async (plugin) => {
  const cwd = plugin?.directory;
  // OpenCode does not say that a session is resumed, nor which ones end when it exits.
  const open = new Set();
  const subAgents = new Set();
  const busy = new Set();
  const retrying = new Set();
  // For each edit that is under way, its file and what that held.
  const editing = new Map();

  // Return the file's text before and after an edit. Two edits of it at once cannot be told apart.
  function texts(name, { tool, callID }, output) {
    if (tool !== "edit" && tool !== "write") return;
    if (name === "tool.execute.before") {
      const file = paths.resolve(cwd, output.args.filePath);
      const others = [...editing.values()].filter((edit) => edit.file === file);
      for (const other of others) other.before = undefined;
      editing.set(callID, { file, before: others.length ? undefined : textOf(file) });
      return;
    }
    const { file, before } = editing.get(callID);
    editing.delete(callID);
    return { [file]: { before, after: textOf(file) } };
  }

  function forward(name, hook, input, output) {
    const { sessionID, info, part } = input.event?.properties ?? input;
    if (!sessionID) return;
    if (name === "session.created" && info.parentID) subAgents.add(sessionID);
    if (part?.tool === "task") subAgents.add(part.state.metadata?.sessionId);
    const others = open.size;
    if (!open.has(sessionID) && !subAgents.has(sessionID)) {
      if (!OPENING.includes(name)) return;
      open.add(sessionID);
      if (name !== "session.created") {
        send("resume", { hook: "resume", input: { sessionID }, cwd, others }, cwd);
      }
    }
    if (part?.state?.status === "error") editing.delete(part.callID);
    const about = { cwd, others, busy: busy.has(sessionID) };
    about.texts = attempt(() => texts(name, input, output));
    return send(name, { hook, input, output, ...about }, cwd);
  }

  const handler = (name) => async (input, output) => {
    const reason = await attempt(() => forward(name, name, input, output));
    if (reason !== undefined) throw new Error(reason); // This is how a plugin denies a tool call.
  };

  return {
    "chat.message": handler("chat.message"),
    "tool.execute.before": handler("tool.execute.before"),
    "tool.execute.after": handler("tool.execute.after"),
    "experimental.session.compacting": handler("experimental.session.compacting"),
    event: async (input) => {
      attempt(() => {
        const { type, properties } = input.event;
        if (type === "session.status") {
          const { sessionID, status } = properties;
          busy[status.type === "idle" ? "delete" : "add"](sessionID);
          if (status.type === "retry") retrying.add(sessionID);
          if (status.type === "retry" || retrying.delete(sessionID)) forward(type, "event", input);
        } else if (matters(input.event)) {
          if (type === "session.deleted" && !open.has(properties.sessionID)) return;
          forward(type, "event", input);
          if (type === "session.deleted") open.delete(properties.sessionID);
        }
      });
    },
    dispose: async () => {
      let others = open.size;
      for (const sessionID of open) {
        others -= 1;
        attempt(() => send("dispose", { hook: "dispose", input: { sessionID }, cwd, others }, cwd));
      }
      open.clear();
      subAgents.clear();
    },
  };
};
