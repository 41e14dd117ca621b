// Requests to the labelling server. Each carries the token from the link's fragment.

const RETRY_MS = 1000;
const SLOW_MS = 2000;
const TIMEOUT_MS = 20000;

/** An answer from the server that asking again would not change. */
export class Refusal extends Error {
  constructor(status) {
    super(`refused with status ${status}`);
    this.status = status;
  }
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Asks until the server answers, which is safe because every request may be repeated.
 * Calls `onTrouble(false)` when an attempt is slow, and `onTrouble(true)` when it is given up.
 */
async function ask(path, body, read, onTrouble) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(location.hash.slice(1))}` };
  const post = body && { method: "POST", body: JSON.stringify(body) };
  for (;;) {
    const slow = setTimeout(() => onTrouble?.(false), SLOW_MS);
    try {
      const response = await fetch(`api/${path}`, { headers, signal: AbortSignal.timeout(TIMEOUT_MS), ...post });
      if (response.ok) return await read(response);
      if (response.status < 500) throw new Refusal(response.status);
    } catch (error) {
      if (error instanceof Refusal) throw error;
    } finally {
      clearTimeout(slow);
    }
    onTrouble?.(true);
    await sleep(RETRY_MS);
  }
}

export const call = (path, body, onTrouble) => ask(path, body, (response) => response.json(), onTrouble);

/** A decoded picture, ready to show without a flicker, and the person's outline in it where the server knows it. */
export async function picture(item, view, description) {
  const read = async (response) => [await response.blob(), response.headers.get("Person-Outline")];
  const [blob, outline] = await ask(`picture/${item}/${view}`, null, read);
  const image = new Image();
  image.alt = description;
  image.draggable = false;
  image.src = URL.createObjectURL(blob);
  try {
    await image.decode();
  } finally {
    URL.revokeObjectURL(image.src);
  }
  return { image, outline: outline?.split(" ").map(Number) };
}
