import type { WebGPUBackend } from "@tensorflow/tfjs-backend-webgpu";
import "@tensorflow/tfjs-backend-webgpu";
import * as tf from "@tensorflow/tfjs-core";
import { measure, randomOperands, type Shape } from "./measure.js";

export async function time(shape: Shape) {
  if (!(await tf.setBackend("webgpu"))) throw new Error("TensorFlow.js found no WebGPU");
  tf.env().set("WEBGPU_CPU_FORWARD", false);
  const backend = tf.backend() as WebGPUBackend;
  const operands = randomOperands(shape);
  const [a, b] = [tf.tensor2d(operands.a, [shape.m, shape.k]), tf.tensor2d(operands.b, [shape.k, shape.n])];
  return measure(shape, operands, {
    multiply(count) {
      for (let i = 0; i < count; i++) tf.matMul(a, b).dispose();
      backend.ensureCommandEncoderReady();
      backend.endComputePassEncoder();
      backend.submitQueue();
    },
    read: () => tf.matMul(a, b).data<"float32">(),
  });
}
