export class NotFound extends Error {}

export class Shop {
  constructor(database, shippingUrl) {
    this.database = database;
    this.shippingUrl = shippingUrl;
  }

  async product(id) {
    const sql = "select id, name, cents from products where id = $1";
    const { rows } = await this.database.query(sql, [id]);
    if (rows.length === 0) throw new NotFound();
    return rows[0];
  }

  async order(productId) {
    const product = await this.product(productId);
    const shipping = await this.quote(product); // no connection is held here
    return this.database.transaction((client) => this.save(client, product, shipping));
  }

  async quote(product) {
    const reply = await fetch(`${this.shippingUrl}/quote?product=${product.id}`, {
      signal: AbortSignal.timeout(750),
    });
    const body = await reply.text();
    if (!reply.ok) throw new Error(`shipping answered ${reply.status}`);
    return JSON.parse(body).cents;
  }

  async save(client, product, shipping) {
    const { rows } = await client.query(
      "insert into orders (shipping) values ($1) returning id",
      [shipping],
    );
    await client.query(
      "insert into items (order_id, product_id, cents) values ($1, $2, $3)",
      [rows[0].id, product.id, product.cents],
    );
    return rows[0];
  }
}
