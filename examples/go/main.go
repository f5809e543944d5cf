// A small shop on pgx that keeps its pool whole under any fault.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

const drainTimeout = 8 * time.Second

func main() {
	size, err := strconv.Atoi(cmp.Or(os.Getenv("POOL_SIZE"), "10"))
	if err != nil {
		log.Fatal("POOL_SIZE: ", err)
	}
	pool, err := openPool(os.Getenv("DATABASE_URL"), size)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	shop := &Shop{pool: pool, shippingURL: os.Getenv("SHIPPING_URL")}
	order, err := orderFor(os.Getenv("BUG"), shop)
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("GET /products/{id}", handle(http.StatusOK, shop.Product))
	http.HandleFunc("POST /products/{id}/orders", handle(http.StatusCreated, order))
	serve("127.0.0.1:" + cmp.Or(os.Getenv("PORT"), "8000"))
}

// serve returns after SIGTERM, once the requests in flight have finished.
func serve(address string) {
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	server := &http.Server{Addr: address, ReadHeaderTimeout: 2 * time.Second}
	go func() {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	<-stopping.Done()

	draining, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if err := server.Shutdown(draining); err != nil {
		log.Fatal("shutdown: ", err)
	}
}

func handle[T any](status int, action func(context.Context, int64) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		switch result, err := action(r.Context(), id); {
		case errors.Is(err, pgx.ErrNoRows):
			http.NotFound(w, r)
		case err != nil:
			log.Printf("%s failed: %v", r.Pattern, err)
			http.Error(w, "internal error", http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			json.NewEncoder(w).Encode(result)
		}
	}
}
