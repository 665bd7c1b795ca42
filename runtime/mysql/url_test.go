package mysql

import (
	"fmt"
	"strings"
	"testing"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

func TestAnUnknownErrorAtACommitIsInDoubt(t *testing.T) {
	for number, want := range map[uint16]sqlq.Fault{
		2013:           sqlq.Lost,
		1180:           sqlq.Lost,
		deadlock:       sqlq.Busy,
		optionPrevents: sqlq.Unwritable,
	} {
		if got := new(database).Classify(inDoubt{&gomysql.MySQLError{Number: number}}); got != want {
			t.Errorf("the error %d is of kind %d", number, got)
		}
	}
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"mysql://ann:p%40%2Fs@db.example:3307/shop?parseTime=true": "ann p@/s tcp db.example:3307 shop " +
			"true UTC 10",
		"MySQL://ann@db.example/shop": "ann  tcp db.example:3306 shop false UTC 10",
		"mysql://ann:a(b)@[::1]/a%2Fb?loc=Europe/Oslo&pool_max_conns=3": "ann a(b) tcp [::1]:3306 a/b false " +
			"Europe/Oslo 3",
		"mysql://ann:p@/s@tcp(db.example)/shop":                "ann p@/s tcp db.example:3306 shop false UTC 10",
		"ann:p://s@tcp(db.example:3307)/shop?pool_max_conns=4": "ann p://s tcp db.example:3307 shop false UTC 4",
		"ann@unix(/run/mysqld.sock)/shop?parseTime=true":       "ann  unix /run/mysqld.sock shop true UTC 10",
		"mysql://ann@unix(/run/mysqld.sock)/shop":              "ann  unix /run/mysqld.sock shop false UTC 10",
		"ann:pass@/shop": "ann pass tcp 127.0.0.1:3306 shop false UTC 10",
	} {
		c, size, err := parse(" " + address + "\r\n")
		if err != nil {
			t.Errorf("%q: %v", address, err)
		} else if got := fmt.Sprintln(c.User, c.Passwd, c.Net, c.Addr, c.DBName, c.ParseTime, c.Loc, size); got != want+
			"\n" || len(c.Params) > 0 {
			t.Errorf("%q gave %s with %v", address, got, c.Params)
		}
	}
	for address, want := range map[string]string{
		"mysql://ann:hunter2/x@host/shop":                "cannot be read",
		"mysql://ann:12/hunter2@host/shop":               "cannot be read",
		"mysql://ann:12#hunter2@host/shop":               "cannot be read",
		"mysql://ann:12?hunter2@host/shop":               "cannot be read",
		"postgres://ann:hunter2@host/shop":               "cannot be read",
		"ann:hunter2@host/shop":                          "cannot be read",
		"ann:hunter2":                                    "cannot be read",
		"":                                               "cannot be read",
		"mysql://ann:hunter2@host/shop?parseTime=maybe":  "cannot be read",
		"mysql://ann:hunter2@host/shop?ssl-mode=REQUIRE": "tls=true",
		"mysql://host/shop?user=ann&password=hunter2":    "before the host",
		"ann@tcp(host)/shop?tls=false&sslMode=REQUIRED":  "no parameter sslMode",
		"mysql://ann@/shop?socket=/run/mysqld.sock":      "unix(",
		"ann@tcp(host)/shop?strict=true":                 "sql_mode",
		"mysql://ann:hunter2@host/shop?pool_max_conns=0": "at least 1",
	} {
		_, _, err := parse(address)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", address, err)
		}
	}
}
