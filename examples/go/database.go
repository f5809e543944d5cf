package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// pgxpool has no checkout timeout of its own: only a context bounds the wait.
	checkoutTimeout = time.Second
	// The server's timeouts cannot help when the network is what fails.
	workDeadline = time.Second

	// The join skips transaction_timeout on servers older than 17.
	setTimeouts = `
		select set_config(name, value, false)
		from (values ('statement_timeout', '500ms'), ('lock_timeout', '250ms'),
		             ('idle_in_transaction_session_timeout', '5s'), ('transaction_timeout', '10s'))
		     as wanted (name, value)
		join pg_settings using (name)`
)

func openPool(url string, size int) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(size)
	// A connect outlives the request that began it, and keeps its slot until it ends.
	config.ConnConfig.ConnectTimeout = checkoutTimeout
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, workDeadline)
		defer cancel()
		_, err := conn.Exec(ctx, setTimeouts)
		return err
	}
	// After a missed deadline pgx says goodbye to the server for up to 15 s, and keeps the slot
	// meanwhile. A dead network does not deserve that long.
	config.BeforeClose = func(conn *pgx.Conn) {
		if conn.IsClosed() {
			conn.PgConn().Conn().Close()
		}
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}

// borrow lends a connection for a bounded time. Release closes one that is busy, broken or still
// in a transaction.
func borrow(ctx context.Context, pool *pgxpool.Pool, work func(context.Context, *pgx.Conn) error) error {
	waiting, stopWaiting := context.WithTimeout(ctx, checkoutTimeout)
	defer stopWaiting()
	conn, err := pool.Acquire(waiting)
	if err != nil {
		return err
	}
	defer conn.Release()

	working, stopWorking := context.WithTimeout(ctx, workDeadline)
	defer stopWorking()
	return work(working, conn.Conn())
}

// transact commits if work returns nil, and rolls back on an error or a panic.
func transact(ctx context.Context, pool *pgxpool.Pool, work func(context.Context, pgx.Tx) error) error {
	return borrow(ctx, pool, func(ctx context.Context, conn *pgx.Conn) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { return work(ctx, tx) })
	})
}
