/** What importing each kind of file gives, as scripts/bundle.mjs loads them. */

declare module "*.css" {}

declare module "*.wgsl" {
  const source: string;
  export default source;
}

declare module "*.svg" {
  const url: string;
  export default url;
}
