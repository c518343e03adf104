// Asks the server. The token stays in this tab, and travels only in a header.

const TOKEN = "trailcast-token";

export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** Resolves to `{answer}`, or to `{error, status}`. */
export async function ask(endpoint, query = []) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  try {
    const options = { headers, signal: AbortSignal.timeout(10_000) };
    const response = await fetch(`api/${endpoint}?${new URLSearchParams(query)}`, options);
    const body = await response.json();
    return response.ok ? { answer: body } : { error: body.error, status: response.status };
  } catch {
    return { error: "the server does not answer", status: 0 };
  }
}

/** A way to ask in which only the latest question's result is shown, however the answers overtake each other. */
export function latestOnly(endpoint, show) {
  let asked = 0;
  return async (query) => {
    const turn = ++asked;
    const result = query.length ? await ask(endpoint, query) : {};
    if (turn === asked) show(result);
  };
}
