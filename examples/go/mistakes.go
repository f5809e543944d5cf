// Classic mistakes. BUG=<name> swaps one of them in for the correct part. Copy nothing here.

package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

type orderFunc func(context.Context, int64) (Order, error)

func orderFor(bug string, s *Shop) (orderFunc, error) {
	switch bug {
	case "":
		return s.Order, nil
	case "missing-rollback":
		return s.orderWithoutRollback, nil
	case "pool-inside-transaction":
		return s.orderUsingPoolInsideTransaction, nil
	}
	return nil, fmt.Errorf("BUG=%s is unknown; choose from missing-rollback, pool-inside-transaction", bug)
}

// There is no `defer tx.Rollback(ctx)`, and unlike database/sql, pgx does not roll back when the
// context ends.
func (s *Shop) orderWithoutRollback(ctx context.Context, productID int64) (order Order, err error) {
	product, err := s.Product(ctx, productID)
	if err != nil {
		return order, err
	}
	shipping, err := s.quote(ctx, productID)
	if err != nil {
		return order, err
	}
	ctx, cancel := context.WithTimeout(ctx, workDeadline)
	defer cancel()
	tx, err := s.pool.Begin(ctx)
	if err != nil {
		return order, err
	}
	if order, err = save(ctx, tx, product, shipping); err != nil {
		return order, err
	}
	return order, tx.Commit(ctx)
}

// s.Product borrows a second connection while the transaction holds the first.
func (s *Shop) orderUsingPoolInsideTransaction(ctx context.Context, productID int64) (order Order, err error) {
	shipping, err := s.quote(ctx, productID)
	if err != nil {
		return order, err
	}
	err = transact(ctx, s.pool, func(ctx context.Context, tx pgx.Tx) error {
		product, err := s.Product(ctx, productID)
		if err != nil {
			return err
		}
		order, err = save(ctx, tx, product, shipping)
		return err
	})
	return order, err
}
