// A classic script, so that it runs before the first paint and a saved theme never flashes.
{
  const KEY = "tokenloom.theme";
  const root = document.documentElement;
  const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  const other = () => ((root.dataset.theme ?? system()) === "dark" ? "light" : "dark");

  addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    button.title = button.ariaLabel = "Switch between light and dark";
    button.addEventListener("click", () => {
      // Switching back to the system's theme follows the system again.
      if (other() === system()) {
        delete root.dataset.theme;
        localStorage.removeItem(KEY);
      } else {
        root.dataset.theme = other();
        localStorage.setItem(KEY, root.dataset.theme);
      }
    });
  });

  const saved = localStorage.getItem(KEY);
  if (saved) root.dataset.theme = saved;
}
