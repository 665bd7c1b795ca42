//go:build asyncgen_no_sqlite_driver

// This program links the driver that GORM uses, which takes the same name as ours.
// It sends a command through each way of opening the file that it is given.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	_ "github.com/glebarez/go-sqlite"

	"github.com/asyncgen/asyncgen/example/shop"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/backends"
	"github.com/asyncgen/asyncgen/runtime/sqlite"
)

func main() {
	ctx, path := context.Background(), os.Args[1]
	db, err := sql.Open("sqlite", path)
	shop.Check(err)
	fromDB, err := sqlite.FromDB(ctx, db)
	shop.Check(err)
	fromURL, err := backends.Open(ctx, "sqlite:"+path)
	shop.Check(err)
	for n, backend := range []async.Backend{fromDB, fromURL} {
		bus, err := async.New(backend, async.Config{Queue: "shop"})
		shop.Check(errors.Join(err, shop.RegisterMailer(bus, shop.Printer), bus.Start(ctx)))
		_, err = async.Call(ctx, bus, shop.MailerSendCommand{To: fmt.Sprint(n)})
		shop.Check(errors.Join(err, bus.Close(), backend.Close()))
	}
}
