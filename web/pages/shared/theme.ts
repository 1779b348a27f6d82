/** The button that overrides the system's choice of light or dark. */

import { byId } from "./dom.js";
import { loadSettings, saveSettings } from "./settings.js";

export function mountThemeButton(): void {
  const button = byId("theme");
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  let { theme } = loadSettings("theme", { theme: "system" });
  const isDark = () => (theme === "system" ? systemIsDark.matches : theme === "dark");
  const show = () => {
    document.documentElement.setAttribute("data-theme", theme);
    button.textContent = isDark() ? "Light" : "Dark";
    button.ariaLabel = `${button.textContent} theme`;
  };

  button.addEventListener("click", () => {
    const other = isDark() ? "light" : "dark";
    theme = isDark() === systemIsDark.matches ? other : "system";
    saveSettings("theme", { theme });
    show();
  });
  systemIsDark.addEventListener("change", show);
  show();
}
