// Runs before the first paint, so that a dark page never flashes white in the dome.
document.documentElement.dataset.theme =
  localStorage.getItem("rainbow-theme") ??
  (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
