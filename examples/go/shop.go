package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const providerTimeout = 750 * time.Millisecond

type Product struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Cents int32  `json:"cents"`
}

type Order struct {
	ID int64 `json:"id"`
}

type Shop struct {
	pool        *pgxpool.Pool
	shippingURL string
}

func (s *Shop) Product(ctx context.Context, id int64) (p Product, err error) {
	err = borrow(ctx, s.pool, func(ctx context.Context, conn *pgx.Conn) error {
		row := conn.QueryRow(ctx, "select id, name, cents from products where id = $1", id)
		return row.Scan(&p.ID, &p.Name, &p.Cents)
	})
	return p, err
}

func (s *Shop) Order(ctx context.Context, productID int64) (order Order, err error) {
	product, err := s.Product(ctx, productID)
	if err != nil {
		return order, err
	}
	shipping, err := s.quote(ctx, productID) // no connection is held here
	if err != nil {
		return order, err
	}
	err = transact(ctx, s.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		order, err = save(ctx, tx, product, shipping)
		return err
	})
	return order, err
}

func (s *Shop) quote(ctx context.Context, productID int64) (int32, error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	url := fmt.Sprintf("%s/quote?product=%d", s.shippingURL, productID)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("shipping answered %d", reply.StatusCode)
	}
	var quote struct{ Cents int32 }
	err = json.NewDecoder(reply.Body).Decode(&quote)
	return quote.Cents, err
}

func save(ctx context.Context, tx pgx.Tx, product Product, shipping int32) (order Order, err error) {
	row := tx.QueryRow(ctx, "insert into orders (shipping) values ($1) returning id", shipping)
	if err = row.Scan(&order.ID); err != nil {
		return order, err
	}
	_, err = tx.Exec(ctx, "insert into items (order_id, product_id, cents) values ($1, $2, $3)",
		order.ID, product.ID, product.Cents)
	return order, err
}
