/** Bundles the TypeScript around the wasm in web/generated: the site for the server, and the npm package. */

import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { build } from "esbuild";
import { Failure, inRoot, nodeTool, run } from "./shell.mjs";

/** The pages' folders in web/pages, and the files that they are served from. */
const PAGES = { coordinator: "index.html", volunteer: "join.html" };

/** @type {import("esbuild").BuildOptions} */
const COMMON = {
  absWorkingDir: inRoot(),
  bundle: true,
  format: "esm",
  splitting: true,
  target: "es2023",
  charset: "utf8",
  logLevel: "warning",
  loader: { ".wgsl": "text", ".svg": "file", ".woff2": "file" },
};

/**
 * The pages load the same /tabswarm.js as any other site would, so they can use nothing but the public API.
 * @type {import("esbuild").Plugin}
 */
const servedPackage = {
  name: "served-package",
  setup: (bundler) => bundler.onResolve({ filter: /^tabswarm$/ }, () => ({ path: "./tabswarm.js", external: true })),
};

/**
 * `import source from "inline:./worker.ts"` gives that module as one classic script, to start a worker from.
 * @type {import("esbuild").Plugin}
 */
const inlineScript = {
  name: "inline-script",
  setup(bundler) {
    bundler.onResolve({ filter: /^inline:/ }, ({ path: name, resolveDir }) => ({
      path: path.relative(inRoot(), path.join(resolveDir, name.slice("inline:".length))),
      namespace: "inline",
    }));
    bundler.onLoad({ filter: /./, namespace: "inline" }, async ({ path: entry }) => {
      const { outputFiles } = await build({
        ...COMMON,
        entryPoints: [entry],
        format: "iife",
        splitting: false,
        minify: true,
        loader: {},
        // A classic script has none, and wasm-bindgen's glue names it on a path that is not taken.
        define: { "import.meta": "{}" },
        write: false,
      });
      return { contents: outputFiles[0]?.text, loader: "text" };
    });
  },
};

/** @param {string} folder */
export async function bundleSite(folder) {
  const pages = Object.entries(PAGES).filter(([page]) => existsSync(inRoot("web/pages", page)));
  await bundleLibrary(folder, { minify: true });
  await bundle({
    entryPoints: {
      ...Object.fromEntries(pages.map(([page]) => [page, `web/pages/${page}/main.ts`])),
      examples: "web/examples/index.ts",
    },
    outdir: folder,
    minify: true,
    plugins: [servedPackage],
  });
  for (const [page, file] of pages) cpSync(inRoot("web/pages", page, "index.html"), path.join(folder, file));
  if (existsSync(inRoot("web/pages/static"))) cpSync(inRoot("web/pages/static"), folder, { recursive: true });
}

export async function bundlePackage() {
  rmSync(inRoot("pkg"), { recursive: true, force: true });
  await bundleLibrary(inRoot("pkg"), { minify: false });
  await run([...nodeTool("typescript/bin/tsc"), "--project", "web/tsconfig.package.json"]);
  writeFileSync(inRoot("pkg/tabswarm.dev.js"), withWasmInside(readFileSync(inRoot("pkg/tabswarm.js"), "utf8")));
}

/**
 * The library for the `development` export condition. Before version 8, Vite's dev server moves a package's code and
 * leaves its wasm behind.
 * @param {string} library
 */
function withWasmInside(library) {
  return library.replace(
    /new URL\("([^"]+\.wasm)", import\.meta\.url\)/g,
    (_, name) => `"data:application/wasm;base64,${readFileSync(inRoot("pkg", name), "base64")}"`,
  );
}

/**
 * @param {string} folder
 * @param {import("esbuild").BuildOptions} options
 */
async function bundleLibrary(folder, options) {
  await bundle({ entryPoints: { tabswarm: "web/src/index.ts" }, outdir: folder, plugins: [inlineScript], ...options });
  for (const name of readdirSync(inRoot("web/generated")).filter((name) => name.endsWith(".wasm"))) {
    cpSync(inRoot("web/generated", name), path.join(folder, name));
  }
}

/** @param {import("esbuild").BuildOptions} options */
async function bundle(options) {
  await build({ ...COMMON, ...options }).catch((error) => {
    // esbuild has printed these with their source lines.
    throw error.errors ? new Failure("the TypeScript did not bundle") : error;
  });
}
