/** Sentence embeddings on one device, by the example and by ONNX Runtime Web, each from the text to the vectors. */

import { InferenceSession, Tensor } from "onnxruntime-web/webgpu";
import { createSwarm } from "tabswarm";
import { embed } from "../../web/examples/embeddings.js";
import { loadSentenceModel, type SentenceModel } from "../../web/examples/sentence-model.js";
import type { Times } from "./both.js";

const BATCH = 256;

async function embedInOnnx(session: InferenceSession, model: SentenceModel, sentences: string[]): Promise<number[][]> {
  const [tokens, width] = [sentences.map(model.tokenize), model.config.hidden_size];
  const longest = Math.max(...tokens.map((ids) => ids.length));
  const padded = (value: (id: number) => number) => {
    const values = new BigInt64Array(tokens.length * longest);
    for (const [row, ids] of tokens.entries()) values.set(ids.map(value).map(BigInt), row * longest);
    return new Tensor("int64", values, [tokens.length, longest]);
  };
  const feeds = { input_ids: padded((id) => id), attention_mask: padded(() => 1), token_type_ids: padded(() => 0) };
  const states = (await session.run(feeds)).last_hidden_state?.data as Float32Array;
  return tokens.map((ids, row) => {
    const sums = Array.from({ length: width }, (_, at) =>
      ids.reduce((sum, _, place) => sum + (states[(row * longest + place) * width + at] ?? NaN), 0),
    );
    const length = Math.hypot(...sums);
    return sums.map((sum) => sum / length);
  });
}

/** The first round, which compiles and uploads, is left out. */
export async function timeSentences(count: number, rounds: number): Promise<Times[]> {
  const [swarm, model] = await Promise.all([createSwarm(), loadSentenceModel("/model/")]);
  const session = await InferenceSession.create("/model/model.onnx", { executionProviders: ["webgpu"] });
  const times = [];
  for (let round = 0; round <= rounds; round++) {
    const sentences = Array.from({ length: count }, (_, at) => `Entry ${at} of ledger ${round} was copied by a clerk.`);
    const [start, expected] = [performance.now(), []] as [number, number[][]];
    for (let at = 0; at < count; at += BATCH)
      expected.push(...(await embedInOnnx(session, model, sentences.slice(at, at + BATCH))));
    const middle = performance.now();
    const found = await embed(swarm, model, sentences);
    times.push({ plain: middle - start, ours: performance.now() - middle });
    const agrees = expected.every((vector, row) =>
      vector.every((value, at) => Math.abs(value - (found[row]?.[at] ?? NaN)) < 1e-4),
    );
    if (!agrees) throw new Error("the embeddings differ");
  }
  return times.slice(1);
}
