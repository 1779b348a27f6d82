/** A bare data channel between two tabs, whose descriptions the benchmark carries across. */

const FRAME_BYTES = 64 << 10;
const WINDOW_BYTES = 4 << 20;

let connection: RTCPeerConnection;
let channel: RTCDataChannel;

const next = (target: EventTarget, type: string) =>
  new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

/** The offer, or the answer to `offer`. The end that answers acknowledges each message of text. */
export async function bareSignal(offer?: string): Promise<string> {
  connection = new RTCPeerConnection();
  channel = connection.createDataChannel("", { negotiated: true, id: 0 });
  channel.bufferedAmountLowThreshold = WINDOW_BYTES / 2;
  if (offer) {
    let bytes = 0;
    channel.onmessage = ({ data }) => {
      if (typeof data === "string") channel.send(`${bytes}`);
      bytes = typeof data === "string" ? 0 : bytes + data.byteLength;
    };
    await connection.setRemoteDescription({ type: "offer", sdp: offer });
  }
  await connection.setLocalDescription();
  while (connection.iceGatheringState !== "complete") await next(connection, "icegatheringstatechange");
  return connection.localDescription?.sdp ?? "";
}

export async function bareAccept(answer: string): Promise<void> {
  await Promise.all([next(channel, "open"), connection.setRemoteDescription({ type: "answer", sdp: answer })]);
}

export async function bareSend(mebibytes: number): Promise<number> {
  const frame = crypto.getRandomValues(new Uint8Array(FRAME_BYTES));
  const start = performance.now();
  for (let sent = 0; sent < mebibytes << 20; sent += FRAME_BYTES) {
    if (channel.bufferedAmount > WINDOW_BYTES) await next(channel, "bufferedamountlow");
    channel.send(frame);
  }
  channel.send("end");
  const { data } = (await next(channel, "message")) as MessageEvent;
  if (Number(data) !== mebibytes << 20) throw new Error(`only ${data} bytes arrived`);
  return performance.now() - start;
}

/** From now on, answers each number that comes with `answer` of it. */
export function bareServe(answer: (x: number) => Promise<number>): void {
  channel.onmessage = async ({ data }) => channel.send(`${await answer(Number(data))}`);
}

export async function bareAsk(x: number): Promise<number> {
  channel.send(`${x}`);
  return Number(((await next(channel, "message")) as MessageEvent).data);
}
