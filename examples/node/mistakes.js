// Classic mistakes. BUG=<name> swaps one of them in for the correct part. Copy nothing here.
import { Database } from "./database.js";
import { Shop } from "./shop.js";

class SkippedRelease extends Database {
  async transaction(work) {
    const client = await this.pool.connect();
    try {
      await client.query("BEGIN");
      const result = await work(client);
      await client.query("COMMIT");
      client.release();
      return result;
    } catch (error) {
      await client.query("ROLLBACK");
      throw error;
    }
  }
}

// Each statement borrows anew, so other requests get the connection in mid-transaction.
class TransactionThroughPool extends Database {
  async transaction(work) {
    await this.pool.query("BEGIN");
    try {
      const result = await work(this.pool);
      await this.pool.query("COMMIT");
      return result;
    } catch (error) {
      await this.pool.query("ROLLBACK");
      throw error;
    }
  }
}

class TransactionAcrossFetch extends Shop {
  async order(productId) {
    const product = await this.product(productId);
    return this.database.transaction(async (client) =>
      this.save(client, product, await this.quote(product)),
    );
  }
}

const MISTAKES = new Map([
  ["skipped-release", { Database: SkippedRelease }],
  ["transaction-through-pool", { Database: TransactionThroughPool }],
  ["transaction-across-fetch", { Shop: TransactionAcrossFetch }],
]);

export function partsFor(bug) {
  if (bug && !MISTAKES.has(bug)) {
    console.error(`BUG=${bug} is unknown; choose from ${[...MISTAKES.keys()].join(", ")}`);
    process.exit(1);
  }
  return { Database, Shop, ...MISTAKES.get(bug) };
}
