// pgx, doing what its input says. See ../README.md.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var (
	ctx        = context.Background()
	connection *pgx.Conn
)

func perform(fields []string) (value any, err error) {
	switch fields[0] {
	case "connect":
		if connection != nil {
			connection.PgConn().Conn().Close()
		}
		settings := fmt.Sprintf("host=%s port=%s user=%s password=%s dbname=%s",
			fields[1], fields[2], fields[3], fields[4], fields[5])
		if fields[6] != "-" {
			settings += " sslmode=verify-full sslrootcert=" + fields[6]
		}
		connection, err = pgx.Connect(ctx, settings)
	case "run":
		_, err = connection.Exec(ctx, fields[1])
	case "bind":
		number, _ := strconv.Atoi(fields[2])
		err = connection.QueryRow(ctx, fields[1], number).Scan(&value)
		if errors.Is(err, pgx.ErrNoRows) {
			err = nil
		}
	case "batch":
		batch := &pgx.Batch{}
		for number := 1; number <= 3; number++ {
			batch.Queue(fields[1], number)
		}
		err = connection.SendBatch(ctx, batch).Close()
	default: // begin, commit and rollback, which pgx.Tx sends in just this way
		_, err = connection.Exec(ctx, fields[0])
	}
	return value, err
}

func answer(fields []string) {
	value, err := perform(fields)
	var refusal *pgconn.PgError
	switch {
	case errors.As(err, &refusal):
		fmt.Printf("error\t%s\t%T\n", refusal.Code, refusal)
	case err != nil:
		fmt.Printf("error\t-\t%T\n", err)
	case value == nil:
		fmt.Println("ok\t-")
	default:
		fmt.Printf("ok\t%v\n", value)
	}
}

func main() {
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		if fields := strings.Split(input.Text(), "\t"); fields[0] == "cancel" {
			connection.PgConn().CancelRequest(ctx)
		} else {
			go answer(fields)
		}
	}
}
