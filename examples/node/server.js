import { createServer } from "node:http";
import { partsFor } from "./mistakes.js";
import { NotFound } from "./shop.js";

const { BUG, DATABASE_URL, POOL_SIZE = 10, PORT = 8000, SHIPPING_URL } = process.env;
const { Database, Shop } = partsFor(BUG);
const database = new Database(DATABASE_URL, Number(POOL_SIZE));
const shop = new Shop(database, SHIPPING_URL);

const ROUTES = [
  [/^GET \/health$/, 200, () => ({ ok: true })],
  [/^GET \/products\/(\d{1,18})$/, 200, (id) => shop.product(id)],
  [/^POST \/products\/(\d{1,18})\/orders$/, 201, (id) => shop.order(id)],
];

async function answer(line) {
  try {
    for (const [pattern, status, handler] of ROUTES) {
      const match = pattern.exec(line);
      if (match) return [status, await handler(match[1])];
    }
    throw new NotFound();
  } catch (error) {
    if (error instanceof NotFound) return [404, { error: "not found" }];
    console.error(`${line} failed: ${error.message}`);
    return [500, { error: "internal error" }];
  }
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(`${request.method} ${request.url}`);
  if (!server.listening) response.setHeader("Connection", "close"); // or it delays the shutdown
  response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
}).listen(Number(PORT), "127.0.0.1");

process.once("SIGTERM", () => {
  server.close(() => database.close().then(() => process.exit(0)));
  setTimeout(() => process.exit(1), 8000);
});
