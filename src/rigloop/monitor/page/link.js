// The one line to the monitor: news comes down it, and requests go up.

const SILENT_MS = 2500;
const waiting = new Map();
let socket;
let numbered = 0;
let watching = { type: "Watch" };

export const token = (() => {
  const given = new URLSearchParams(location.search).get("token");
  if (given) localStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.hash);
  return given ?? localStorage.getItem("token") ?? "";
})();

function send(message) {
  if (socket.readyState !== WebSocket.OPEN) return false;
  socket.send(JSON.stringify(message));
  return true;
}

export function connect(onNews, onOutage) {
  let silence;
  const expectMore = () => {
    clearTimeout(silence);
    silence = setTimeout(onOutage, SILENT_MS);
  };
  const query = new URLSearchParams({ token });
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/live?${query}`);
  socket.onopen = () => send(watching);
  socket.onmessage = ({ data }) => {
    const { news, number, answer } = JSON.parse(data);
    expectMore();
    if (!news) return waiting.get(number)?.(answer);
    try {
      onNews(news.watch === watching.number ? news : { overview: news.overview });
    } finally {
      send({ type: "Drawn" });
    }
  };
  socket.onclose = () => {
    clearTimeout(silence);
    onOutage();
    const error = "The monitor was lost before it answered. Check whether this was done.";
    for (const settle of waiting.values()) settle({ error });
    setTimeout(() => connect(onNews, onOutage), 1000);
  };
}

/** Follow one session, or with no arguments none. */
export function watch(pc, look) {
  watching = { type: "Watch", number: ++numbered, pc, look };
  send(watching);
}

function answered(message) {
  const number = ++numbered;
  return new Promise((resolve, reject) => {
    if (!send({ ...message, number })) throw new Error("The monitor does not answer.");
    waiting.set(number, ({ value, error }) => {
      waiting.delete(number);
      error ? reject(new Error(error)) : resolve(value);
    });
  });
}

export const ask = (pc, type, fields) =>
  answered({ type: "Ask", pc, request: { type, ...fields } });

export const acknowledge = (alert) => answered({ type: "Acknowledge", alert });
