package adopting_test

import (
	"database/sql"
	"errors"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/asyncgen/asyncgen/example/adopting"
	"github.com/asyncgen/asyncgen/example/adopting/orders"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/asynctest"
)

func TestTheJobGetsTheFieldThatJSONDrops(t *testing.T) {
	ctx, q := t.Context(), asynctest.New(t, async.Config{})
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	_, tablesErr := db.ExecContext(ctx, `CREATE TABLE orders (id, email); CREATE TABLE receipts (id, email)`)
	jobs, err := adopting.Wire(q.Bus, db)
	if err := errors.Join(tablesErr, err); err != nil {
		t.Fatal(err)
	}

	var email string
	err = errors.Join(
		orders.Place(ctx, db, jobs, orders.Order{ID: 7, Email: "a@example.com"}),
		q.Drain(ctx),
		db.QueryRowContext(ctx, `SELECT email FROM receipts WHERE id = 7`).Scan(&email),
	)
	if err != nil || email != "a@example.com" {
		t.Errorf("the receipt went to %q, %v", email, err)
	}
}
