// node-postgres, doing what its input says. See ../README.md.
const fs = require("node:fs");
const readline = require("node:readline");
const { Client, Connection } = require("pg");

let client;

async function query(sql, values) {
  const result = [await client.query({ text: sql, values, rowMode: "array" })].flat().at(-1);
  return result.rows[0]?.[0];
}

const commands = {
  async connect(host, port, user, password, database, ca) {
    client?.connection.stream.destroy();
    const ssl = ca !== "-" && { ca: fs.readFileSync(ca) };
    client = new Client({ host, port, user, password, database, ssl });
    client.on("error", () => {});
    await client.connect();
  },
  run: (sql) => query(sql),
  bind: (sql, number) => query(sql, [number]),
  async batch(sql) {
    for (const number of [1, 2, 3]) await client.query({ name: sql, text: sql, values: [number] });
  },
  begin: () => query("begin"),
  commit: () => query("commit"),
  rollback: () => query("rollback"),
};

function cancel() {
  const connection = new Connection();
  connection.on("error", () => {});
  connection.on("connect", () => connection.cancel(client.processID, client.secretKey));
  connection.connect(client.port, client.host);
}

readline
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const [name, ...fields] = line.split("\t");
    if (name === "cancel") return cancel();
    commands[name](...fields).then(
      (value) => console.log(`ok\t${value ?? "-"}`),
      (error) => console.log(`error\t${error.severity ? error.code : "-"}\t${error.constructor.name}`),
    );
  })
  .on("close", () => process.exit());
