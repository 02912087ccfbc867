// The command's routes. Its secret is the address's fragment, which a browser never sends by itself.

export async function ask(route, fields = {}) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}` };
  const response = await fetch(`api/${route}`, {
    method: "POST",
    headers,
    body: JSON.stringify(fields),
  }).catch(() => {
    throw new Error("tokenloom review cannot be reached. Is it still running?");
  });
  if (response.status === 401) throw new Error("Open the whole address that tokenloom review printed last.");
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(), reply.error, { status: response.status });
  return reply;
}
