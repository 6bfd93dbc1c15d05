// The theme follows the system until the user chooses one, which the browser then keeps.

const THEME_KEY = "observers-theme";

/** `changed` is called now, and whenever the colours change. */
function startTheme(changed) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  const isDark = () => (dataset.theme ? dataset.theme === "dark" : system.matches);
  const update = () => {
    byId("theme").ariaPressed = isDark();
    changed();
  };
  system.addEventListener("change", update);
  byId("theme").addEventListener("click", () => {
    dataset.theme = isDark() ? "light" : "dark";
    withStorage((storage) => storage.setItem(THEME_KEY, dataset.theme));
    update();
  });
  const stored = withStorage((storage) => storage.getItem(THEME_KEY));
  if (stored) dataset.theme = stored;
  update();
}

/** A browser may refuse storage, as to a page in a sandbox. The page must work there too. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}
