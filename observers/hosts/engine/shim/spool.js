// This runs inside the agent. Nothing here may throw, print, or keep the process alive.
import { spawn, spawnSync } from "node:child_process";
import fs from "node:fs";
import paths from "node:path";

const { spool, hooks } = INSTALLED;
// Payloads are ordered by the times of their files, and that clock moves in steps of up to this.
const TICK_MS = 10;
// A command measures the spool when so many more payloads wait in it.
const MEASURE_EVERY = 64;
const MAX_TEXT_BYTES = 256 << 10;

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

// Return a file's text for the diff of an edit: empty if it is absent, and nothing if it is large.
function textOf(file) {
  return attempt(() => {
    const status = fs.statSync(file, { throwIfNoEntry: false });
    if (!status) return "";
    return status.isFile() && status.size <= MAX_TEXT_BYTES ? fs.readFileSync(file, "utf8") : undefined;
  });
}

// Hand over a payload. The result is a promise of a reason if the gate may deny a tool call.
function send(name, payload, cwd) {
  if (!Object.hasOwn(hooks, name) || !spool.needs.every((path) => fs.existsSync(path))) return;
  const hook = hooks[name];
  const text = attempt(() => JSON.stringify(payload));
  if (text === undefined) return void count(spool.unwritten);
  if (hook.gate) return askGate(hook, text, cwd).catch(() => undefined);
  if (!attempt(() => write(text, cwd))) {
    spawnSync(hook.command, { ...options(hook, cwd), input: text, stdio: ["pipe", "ignore", "ignore"] });
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, TICK_MS);
  }
}

// Spool a payload for a daemon that is listening. All else is left to the hook's command: it
// starts a daemon, and keeps the spool in its bounds.
function write(text, cwd) {
  const wake = fs.openSync(spool.wake, fs.constants.O_WRONLY | fs.constants.O_NONBLOCK);
  try {
    const waiting = fs.readdirSync(spool.folder).length;
    const crowded = waiting >= spool.maxFiles || (waiting > 0 && waiting % MEASURE_EVERY === 0);
    if (crowded || fs.existsSync(spool.full)) return false;
    if (!fs.fstatSync(wake).isFIFO()) return false;
    const desktop = spool.desktop.map((name) => `${name}=${process.env[name] ?? ""}`);
    const header = [spool.magic, `pid=${process.pid}`, `cwd=${cwd}`, ...desktop].join("\0");
    const number = String(process.hrtime.bigint()).padStart(20, "0");
    const name = `${spool.host}.${process.pid}.${number}`;
    const file = `${spool.folder}/${name}`;
    attempt(() => giveVariables(name, waiting));
    try {
      fs.writeFileSync(file, `${header}\0\0${text}${spool.trailer}`, { flag: "wx", mode: 0o600 });
    } catch {
      if (!fs.existsSync(file)) count(spool.unwritten); // The daemon counts one that is cut short.
    }
    attempt(() => fs.writeSync(wake, "\n"));
    return true;
  } finally {
    attempt(() => fs.closeSync(wake));
  }
}

// The values of the variables that skills were granted go through a pipe, and never to the disk.
function giveVariables(file, waiting) {
  if (!fs.existsSync(spool.variableNames)) return;
  const names = fs.readFileSync(spool.variableNames, "utf8").trim().split(" ");
  const set = names.filter((name) => typeof process.env[name] === "string");
  const pairs = set.map((name) => `${name}=${process.env[name]}\0`).join("");
  const size = Buffer.byteLength(pairs);
  if (Math.max(waiting, 1) * (size + spool.recordBytes) > spool.maxPipeBytes) return;
  const pipe = fs.openSync(spool.variables, fs.constants.O_WRONLY | fs.constants.O_NONBLOCK);
  try {
    if (fs.fstatSync(pipe).isFIFO()) fs.writeSync(pipe, `\0<${file} ${size}\0${pairs}>${file}\0`);
  } finally {
    fs.closeSync(pipe);
  }
}

function count(tally) {
  attempt(() => fs.appendFileSync(tally, ".", { mode: 0o600 }));
}

// The user's guards may be slow, so the agent stays responsive meanwhile. The command spools the call.
async function askGate(hook, text, cwd) {
  const child = spawn(hook.command, { ...options(hook, cwd), stdio: ["pipe", "pipe", "ignore"] });
  let answer = "";
  await new Promise((resolve) => {
    child.on("error", resolve).on("close", resolve);
    child.on("exit", (_, signal) => signal && resolve());
    child.stdout.setEncoding("utf8").on("error", resolve).on("data", (more) => (answer += more));
    child.stdin.on("error", () => {}).end(text);
  });
  await new Promise((resolve) => setTimeout(resolve, TICK_MS));
  return JSON.parse(answer).denied;
}

function options(hook, cwd) {
  return {
    shell: true,
    cwd: fs.existsSync(cwd) ? cwd : "/",
    env: { ...process.env, [spool.pidVariable]: String(process.pid) },
    timeout: hook.seconds * 1000,
    killSignal: "SIGKILL",
    windowsHide: true,
  };
}
