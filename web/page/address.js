// The page's own URL, which keeps the pod and the filters so that a view can be reloaded or passed on.

/** @type {(name: string) => string | null} */
export const recall = (name) => new URLSearchParams(location.search).get(name);

/**
 * @param {string} name
 * @param {string | false} value Nothing is kept for false, or for an empty text.
 */
export function remember(name, value) {
  const url = new URL(location.href);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  if (url.href !== location.href) history.replaceState(null, "", url);
}
