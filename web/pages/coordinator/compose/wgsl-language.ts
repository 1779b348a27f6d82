/** Colours and indentation for WGSL. Errors come from the real parser, through `reflect`. */

import { StreamLanguage } from "@codemirror/language";

const KEYWORD =
  /^(alias|break|case|const|const_assert|continue|continuing|default|diagnostic|discard|else|enable|false|fn|for|if|let|loop|override|requires|return|struct|switch|true|var|while)$/;
const TYPE = /^(array|atomic|bool|f16|f32|i32|u32|ptr|sampler|texture_\w+|vec[234][fhiu]?|mat[234]x[234][fh]?)$/;
const NUMBER = /^(0x[\da-f.]+(p[+-]?\d+)?|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)[fhiu]?/i;

export const wgsl = StreamLanguage.define({
  name: "wgsl",
  startState: () => ({ openComments: 0, openBraces: 0 }),

  token(stream, state) {
    if (stream.match("/*")) state.openComments += 1;
    else if (state.openComments > 0 && stream.match("*/")) state.openComments -= 1;
    else if (state.openComments > 0) stream.next();
    else if (stream.match("//")) stream.skipToEnd();
    else if (stream.match(/^@\w+/)) return "meta";
    else if (stream.match(NUMBER)) return "number";
    else if (stream.match(/^\w+/))
      return KEYWORD.test(stream.current()) ? "keyword" : TYPE.test(stream.current()) ? "typeName" : null;
    else {
      const character = stream.next();
      state.openBraces += Number(character === "{") - Number(character === "}");
      return null;
    }
    return "comment";
  },

  indent: (state, rest, { unit }) => unit * Math.max(0, state.openBraces - Number(rest.startsWith("}"))),
  languageData: { commentTokens: { line: "//" }, indentOnInput: /^\s*\}$/ },
});
