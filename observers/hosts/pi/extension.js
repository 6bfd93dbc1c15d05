// What to keep of the events that hold a system prompt or a whole history. Nothing means none of it.
const TRIMMED = {
  before_agent_start: ({ prompt }) => ({ prompt }),
  message_end: ({ message }) => message.role === "assistant" && { message },
  tool_result: ({ structuredContent, details, ...rest }) => rest,
  tool_execution_end: (event) => event.isError && event,
  session_before_compact: ({ reason }) => ({ reason }),
  session_compact: ({ compactionEntry }) => ({ compactionEntry: { usage: compactionEntry?.usage } }),
  model_select: ({ model, previousModel }) => ({
    model: { id: model.id },
    previousModel: { id: previousModel?.id },
  }),
};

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
