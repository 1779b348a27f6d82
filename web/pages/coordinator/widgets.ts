/** Small controls that several panels use. */

import { h } from "../shared/dom.js";

export type Choices<T extends string> = readonly (readonly [value: T, label: string])[];

/** A row of radio buttons, which gives arrow-key movement for nothing. */
export function segments<T extends string>(
  name: string,
  choices: Choices<T>,
  chosen: T,
  onChoose: (value: T) => void,
): HTMLElement {
  const labels = choices.map(([value, label]) => {
    const radio = h("input", { type: "radio", name, value, checked: value === chosen });
    radio.addEventListener("change", () => onChoose(value));
    return h("label", { class: "choice" }, radio, label);
  });
  return h("div", { class: "segments", role: "radiogroup", "aria-label": name }, ...labels);
}

export function options<T extends string>(choices: Choices<T>, chosen: string | undefined): HTMLOptionElement[] {
  return choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
}

export function selectField<T extends string>(
  label: string,
  choices: Choices<T>,
  chosen: string | undefined,
  onChoose: (value: T) => void,
): HTMLElement {
  const select = h("select", {}, ...options(choices, chosen));
  select.addEventListener("change", () => onChoose(select.value as T));
  return h("label", { class: "field" }, h("span", {}, label), select);
}

export function textField(
  label: string,
  value: string,
  placeholder: string,
  onInput: (value: string) => void,
): HTMLElement {
  const input = h("input", { value, placeholder, autocomplete: "off", spellcheck: "false" });
  input.addEventListener("input", () => onInput(input.value));
  return h("label", { class: "field" }, h("span", {}, label), input);
}

/** A text field that edits `texts[key]` in place. */
export function boundField<Key extends string>(
  texts: Record<NoInfer<Key>, string>,
  key: Key,
  label: string,
  placeholder: string,
): HTMLElement {
  return textField(label, texts[key] ?? "", placeholder, (text) => {
    texts[key] = text;
  });
}

/** After `rebuild`, the control that has the same words in the same group has the focus again. */
export function keepingFocus(host: HTMLElement, rebuild: () => void): void {
  const nameOf = (control: Element) => {
    const group = control.closest("fieldset");
    const words = control.closest("label")?.querySelector("span") ?? control.closest("label") ?? control;
    return `${group?.dataset.variable ?? group?.ariaLabel} ${control.ariaLabel ?? words.textContent}`;
  };
  const focused = document.activeElement;
  const name = focused && host.contains(focused) && nameOf(focused);
  rebuild();
  if (!name || focused.isConnected) return;
  const controls = [...host.querySelectorAll<HTMLElement>("input, select, button")];
  (
    controls.find((control) => nameOf(control) === name) ?? controls.findLast((control) => control.checkVisibility())
  )?.focus();
}

export function checkField(label: string, isChecked: boolean, onChange: (isChecked: boolean) => void): HTMLElement {
  const input = h("input", { type: "checkbox", checked: isChecked });
  input.addEventListener("change", () => onChange(input.checked));
  return h("label", { class: "check" }, input, label);
}

/** Long enough for the browser to have opened the blob, whatever the user does with a save dialog. */
const DOWNLOAD_URL_MS = 60_000;

export async function download(blob: Blob, name: string, extension: string): Promise<void> {
  // `createObjectURL` blocks the page while the browser is still taking in a new blob. A read waits for that without blocking.
  await blob.slice(-1).arrayBuffer();
  const href = URL.createObjectURL(blob);
  const stem = name.replace(/[^\p{L}\p{N}_]+/gu, "-").replace(/^-|-$/g, "") || "job";
  h("a", { href, download: `${stem}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_MS);
}

export interface Row<Item> {
  element: HTMLElement;
  update(item: Item): void;
}

/** Keeps one row for each item and updates it in place, so that focus survives a refresh. */
export function keyedRows<Item>(
  host: HTMLElement,
  keyOf: (item: Item) => string,
  create: (item: Item) => Row<Item>,
): (items: readonly Item[]) => void {
  const rows = new Map<string, Row<Item>>();
  return (items) => {
    const keys = new Set(items.map(keyOf));
    for (const [key, row] of rows) {
      if (keys.has(key)) continue;
      row.element.remove();
      rows.delete(key);
    }
    items.forEach((item, index) => {
      const row = rows.get(keyOf(item)) ?? create(item);
      rows.set(keyOf(item), row);
      row.update(item);
      if (host.children[index] !== row.element) host.insertBefore(row.element, host.children[index] ?? null);
    });
  };
}
