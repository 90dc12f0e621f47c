// Talking to the server.

const PATIENCE_MS = 60000;

/**
 * `body` is a file, or is sent as JSON.
 * Rejects with an Error whose `status` is the HTTP status, or undefined if no answer came.
 */
export async function call(method, path, body, patience = PATIENCE_MS) {
  let response, answer;
  try {
    // `fetch` refuses a bare path where the page's own address holds a password.
    response = await fetch(location.origin + path, {
      method,
      headers: { "Content-Type": "application/json" },
      body: body instanceof Blob ? body : JSON.stringify(body),
      signal: AbortSignal.timeout(patience),
    });
    answer = await (response.headers.has("Content-Disposition") ? response.blob() : response.json());
  } catch {
    throw new Error(response ? "flawspot failed; see its terminal" : "flawspot does not answer");
  }
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.error ?? response.statusText), { status: response.status });
}
