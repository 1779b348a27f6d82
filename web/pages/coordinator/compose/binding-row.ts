/** The part of the form for one of the shader's variables. It edits its `Field` in place. */

import type { EntryPoint, Variable } from "tabswarm";
import { h, setChildren } from "../../shared/dom.js";
import type { Field, Source } from "../jobs/recipe.js";
import { type Choices, selectField, textField } from "../widgets.js";
import { readImage, readInput } from "./inputs.js";
import { DEFAULT_CAPACITY } from "./kernel-options.js";
import { arrayOf, membersOf, valueText, zeroOf } from "./layout.js";
import { ROLE_LABELS, rolesFor } from "./roles.js";
import { sourcePicker } from "./source-picker.js";

export function bindingRow(variable: Variable, entry: EntryPoint, field: Field): HTMLElement {
  const roles = rolesFor(variable, entry);
  const controls = h("div", { class: "fields" });
  const rolePicker = selectField(
    "Use as",
    roles.map((role) => [role, ROLE_LABELS[role]]),
    field.role,
    (role) => {
      field.role = role;
      field.settings = {};
      while (rolePicker.nextSibling) rolePicker.nextSibling.remove();
      controls.append(...controlsFor(variable, field));
    },
  );
  rolePicker.classList.add("double");
  setChildren(controls, rolePicker, ...controlsFor(variable, field));
  const legend = h("legend", {}, h("code", {}, variable.name), " ", h("code", { class: "hint" }, variable.wgslType));
  return h("fieldset", { "data-variable": variable.name }, legend, controls);
}

function controlsFor({ name, layout, merges }: Variable, field: Field): HTMLElement[] {
  const { settings, members } = field;
  const set = (key: string) => (value: string) => {
    settings[key] = value;
  };
  const text = (key: string, label: string, placeholder: string) =>
    textField(label, settings[key] ?? "", placeholder, set(key));
  const select = (key: string, label: string, choices: Choices<string>) =>
    selectField(label, choices, settings[key], set(key));
  const file = (kind: "array" | "image", preview: (source: Source) => Promise<string>) =>
    sourcePicker({
      label: name,
      kind,
      source: field.source,
      preview,
      onChange(source) {
        field.source = source;
      },
    });
  const arrayFile = () => (layout ? [file("array", async (source) => (await readInput(source, layout)).summary)] : []);
  const array = arrayOf(layout);
  const length = (placeholder: string) => (array && !array.len ? [text("length", "Length", placeholder)] : []);

  switch (field.role) {
    case "value":
      return (layout ? membersOf(layout) : []).map(([member, type]) => {
        const control = textField(member || "Value", members[member] ?? "", valueText(zeroOf(type)), (value) => {
          members[member] = value;
        });
        control.classList.toggle("double", type.kind !== "scalar" && type.kind !== "vector");
        return control;
      });
    case "file":
      return arrayFile();
    case "split":
      return [text("perItem", "Elements per item", "One row"), ...arrayFile()];
    case "output":
      return [...length("One per item"), text("perItem", "Elements per item", "Not fixed")];
    case "update":
      return [text("perItem", "Elements per item", "Not fixed"), ...arrayFile()];
    case "reduce":
      return [
        ...length("1"),
        select(
          "merge",
          "Merge",
          merges.map((merge) => [merge, merge]),
        ),
        select("as", "Words hold", [
          ["", "Integers"],
          ["f32", "f32 bits"],
        ]),
      ];
    case "append":
      return [
        text("capacity", "Slots per piece", String(array?.len ?? DEFAULT_CAPACITY)),
        text("orderBy", "Order by", "Such as -score"),
        text("limit", "Keep the first", "All"),
      ];
    case "counter":
      return [];
    case "texture":
      return [
        file("image", async (source) => {
          const { width, height } = await readImage(source);
          return `${width} × ${height} pixels.`;
        }),
      ];
    case "image":
      return [text("width", "Width", "The grid's"), text("height", "Height", "The grid's")];
    case "sampler":
      return [
        select("filter", "Filter", [
          ["nearest", "Nearest"],
          ["linear", "Linear"],
        ]),
        select("addressMode", "Edges", [
          ["clamp-to-edge", "Clamp"],
          ["repeat", "Repeat"],
          ["mirror-repeat", "Mirror"],
        ]),
      ];
  }
}
