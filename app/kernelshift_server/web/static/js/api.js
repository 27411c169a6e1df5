// The HTTP API. Addresses are relative, so the page also works below a proxy's prefix.

import { askForKey, storedKey } from "./key.js";
import { inPlainWords } from "./messages.js";

const BUSY = [429, 503];
const RETRIES_WHEN_BUSY = 5;

class ApiError extends Error {
  /** `detail` is the service's own wording. */
  constructor(detail, status) {
    super(inPlainWords(detail, status));
    Object.assign(this, { detail, status });
  }

  /** Whether the same request may well succeed later. */
  get isPassing() {
    return !this.status || this.status >= 500 || BUSY.includes(this.status);
  }
}

/** A tag for template strings: each value stays one part of the path. */
export const path = (parts, ...values) =>
  String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export const get = (route, query) => json("GET", route, { query });
export const post = (route, body, query) => json("POST", route, { body, query });
export const put = (route, body) => json("PUT", route, { body });
export const patch = (route, body) => json("PATCH", route, { body });
export const remove = (route) => json("DELETE", route);

/** Every item of a list. */
export async function all(route, query) {
  const items = [];
  for (let cursor; cursor !== null;) {
    const page = await get(route, { ...query, cursor, limit: 1000 });
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}

/** For what a page can do without: null if it is gone, or the key lacks the scope. */
export const optional = (reply) =>
  reply.catch((error) => ([403, 404].includes(error.status) ? null : Promise.reject(error)));

export async function json(method, route, options) {
  const reply = await request(method, route, options);
  return reply.size ? JSON.parse(await reply.text()) : null;
}

/** The reply as a Blob. `body` is JSON or a File; `onProgress` hears of the share sent. */
export async function request(method, route, options = {}) {
  for (let retries = 0; ;) {
    const key = storedKey();
    const { status, response } = await send(method, route, key, options);
    if (status < 300) return response;
    if (status === 401) await askForKey(key);
    else if (BUSY.includes(status) && retries++ < RETRIES_WHEN_BUSY) await sleep(1000);
    else throw new ApiError(await detail(response, status), status);
  }
}

// Not fetch, which cannot report an upload's progress.
function send(method, route, key, { query = {}, body, accept, onProgress }) {
  const given = Object.entries(query)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value != null && value !== "");
  const xhr = new XMLHttpRequest();
  xhr.open(method, `v1/${route}?${new URLSearchParams(given)}`);
  xhr.responseType = "blob";
  if (key) xhr.setRequestHeader("Authorization", `Bearer ${key}`);
  if (accept) xhr.setRequestHeader("Accept", accept);
  if (onProgress) xhr.upload.onprogress = (event) => onProgress(event.loaded / event.total);
  let payload;
  if (body instanceof File) {
    payload = new FormData();
    // Windows calls a CSV file an Excel sheet, so only the name may tell the format.
    payload.append("file", body.slice(0, body.size, "application/octet-stream"), body.name);
  } else if (body) {
    xhr.setRequestHeader("Content-Type", "application/json");
    payload = JSON.stringify(body);
  }
  const unreadable = body instanceof File ? " Or has the file changed? Then choose it again." : "";
  return new Promise((resolve, reject) => {
    xhr.onload = () => resolve(xhr);
    xhr.onerror = () =>
      reject(new ApiError(`The service does not answer. Is it running?${unreadable}`, 0));
    xhr.send(payload);
  });
}

async function detail(response, status) {
  const problem = await new Response(response).json().catch(() => null);
  return problem?.detail ?? `The service answered with the status ${status}.`;
}

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
