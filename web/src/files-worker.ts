/** The worker behind files.ts. It serves one request, and its memory goes when it is ended. */

import init, { readArrays, writeArray, writeRecords } from "../generated/tabswarm-files.js";

export type Request =
  | { kind: "read"; file: Blob | Uint8Array; name: string; options: object }
  | { kind: "npy" | "csv"; bytes: Uint8Array; description: object }
  | { kind: "records"; records: readonly unknown[] };

export type Reply = { result: unknown } | { code: string; message: string };

/** Only workers have it, and the package is typed for a page. */
declare class FileReaderSync {
  readAsArrayBuffer(blob: Blob): ArrayBuffer;
}

const bytesOf = (blob: Blob): Uint8Array => new Uint8Array(new FileReaderSync().readAsArrayBuffer(blob));

/** JSON has no form for these, and would write `null` or throw. */
function spellOut(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  return typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
}

function serve(request: Request): [result: unknown, transfer: Transferable[]] {
  if (request.kind === "read") {
    const { file, name, options } = request;
    const source =
      file instanceof Blob
        ? { size: file.size, read: (start: number, end: number) => bytesOf(file.slice(start, end)) }
        : { size: file.length, read: (start: number, end: number) => file.subarray(start, end) };
    const contents: { arrays: { bytes: Uint8Array<ArrayBuffer> }[] } = readArrays(source, name, options);
    return [contents, contents.arrays.map((array) => array.bytes.buffer)];
  }
  const parts =
    request.kind === "records"
      ? writeRecords(JSON.stringify(request.records, spellOut))
      : writeArray(request.bytes, request.description, request.kind === "csv");
  return [new Blob(parts, { type: request.kind === "npy" ? "application/octet-stream" : "text/csv" }), []];
}

self.onmessage = async ({ data }: MessageEvent<{ wasm: WebAssembly.Module; request: Request }>) => {
  try {
    await init({ module_or_path: data.wasm });
    const [result, transfer] = serve(data.request);
    self.postMessage({ result } satisfies Reply, { transfer });
  } catch (error) {
    const reply = error instanceof Error ? { code: "internal", message: `a file operation failed: ${error}` } : error;
    self.postMessage(reply);
  }
};
