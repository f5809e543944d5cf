// The pool, and the only ways to borrow from it. However a callback ends, its connection goes back
// clean or is closed.
import pg from "pg";

// The join skips transaction_timeout on servers older than 17.
const SET_TIMEOUTS = `
  select set_config(name, value, false)
  from (values ('statement_timeout', '500ms'), ('lock_timeout', '250ms'),
               ('idle_in_transaction_session_timeout', '5s'), ('transaction_timeout', '10s'))
       as wanted (name, value)
  join pg_settings using (name)`;

export class Database {
  constructor(url, size) {
    this.pool = new pg.Pool({
      connectionString: url,
      max: size,
      connectionTimeoutMillis: 1000, // the checkout timeout; by default there is none
      query_timeout: 1000, // the server's timeouts cannot help when the network is what fails
      onConnect: (client) => {
        // The pool listens only to idle clients, and an error that nobody hears ends the process.
        client.on("error", (error) => console.error("connection lost:", error.message));
        return client.query(SET_TIMEOUTS);
      },
    });
    this.pool.on("error", () => {}); // logged above, and the pool has dropped the client
  }

  query(sql, values) {
    return this.pool.query(sql, values);
  }

  async transaction(work) {
    const client = await this.pool.connect();
    let clean = false;
    try {
      await client.query("BEGIN");
      const result = await work(client);
      await client.query("COMMIT");
      clean = true;
      return result;
    } catch (error) {
      // After a query_timeout the statement is still in flight, and ROLLBACK would only queue
      // behind it. Closing the connection rolls back just as well.
      if (error instanceof pg.DatabaseError) {
        clean = await client.query("ROLLBACK").then(() => true, () => false);
      }
      throw error;
    } finally {
      client.release(!clean);
    }
  }

  close() {
    return this.pool.end();
  }
}
