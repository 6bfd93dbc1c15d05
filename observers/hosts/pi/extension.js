// What to keep of the events that hold a system prompt or a whole history. Nothing means none of it.
const TRIMMED = {
  before_agent_start: ({ prompt, messageType }) => ({ prompt, messageType }),
  message_end: ({ message }) => {
    const { role, content, usage } = message;
    if (role === "toolResult") return usage && { message: { role, usage } };
    if (role !== "user") return role === "assistant" && { message };
    const blocks = Array.isArray(content) ? content : [{ text: content }];
    return { message: { role, content: blocks.map(({ text }) => ({ text })) } };
  },
  tool_result: ({ structuredContent, details, ...rest }) => ({ ...rest, patch: details?.patch }),
  tool_execution_end: (event) => event.isError && event,
  session_before_compact: ({ reason, preparation }) => ({ reason, tokens: preparation?.tokensBefore }),
  session_compact: ({ compactionEntry: { usage, tokensBefore } = {} }) => ({
    compactionEntry: { usage, tokensBefore },
  }),
  session_tree: ({ summaryEntry }) => ({ summaryEntry: { usage: summaryEntry?.usage } }),
  model_select: ({ model, previousModel }) => ({
    model: { id: model.id },
    previousModel: { id: previousModel?.id },
  }),
};

// No event tells of a request that keeps the cache warm, or of one that an extension makes. These
// events carry the session's entries for those that are new.
const WITH_USAGE = ["before_agent_start", "agent_settled", "session_shutdown"];
let entriesSeen = Infinity;

// pi does not say what a file held before it was written. This has that, by the call's id.
const written = new Map();

function textBefore(type, { toolCallId, input }, cwd) {
  const before = written.get(toolCallId);
  written.delete(toolCallId);
  // pi gives these two first characters a meaning of its own.
  if (type === "tool_call" && /^[^~@]/.test(input?.path ?? "")) {
    written.set(toolCallId, attempt(() => textOf(paths.resolve(cwd, input.path))));
  }
  return type === "tool_result" ? before : undefined;
}

function forward(type, event, ctx) {
  const kept = Object.hasOwn(TRIMMED, type) ? TRIMMED[type](event) : event;
  if (!kept) return;
  const { cwd, model, sessionManager } = ctx;
  const about = { cwd, sessionId: sessionManager.getSessionId(), model: model?.id };
  about.provider = model?.provider;
  about.aborted = ctx.signal?.aborted;
  if (type === "session_start") {
    // With --continue, the reason is that of a new session.
    about.resumed = sessionManager.getEntries().some((entry) => entry.type === "message");
  }
  if (type === "session_start" || WITH_USAGE.includes(type)) {
    const entries = sessionManager.getEntries();
    const fresh = type === "session_start" ? [] : entries.slice(entriesSeen);
    about.usage = fresh.filter((entry) => entry.type === "usage");
    entriesSeen = entries.length;
  }
  if (event.toolName === "write") about.before = textBefore(type, event, cwd);
  return send(type, { event: { ...kept, type }, ctx: about }, cwd);
}

export default (pi) => {
  for (const type of Object.keys(hooks)) {
    attempt(() =>
      pi.on(type, async (event, ctx) => {
        const reason = await attempt(() => forward(type, event, ctx));
        return reason === undefined ? undefined : { block: true, reason };
      }),
    );
  }
};
