/** A module bundled on its own, as the text of a classic script. scripts/bundle.mjs makes it. */
declare module "inline:*" {
  const source: string;
  export default source;
}
