package mattn

import (
	"testing"

	_ "github.com/mattn/go-sqlite3"

	"github.com/asyncgen/asyncgen/internal/testing/sqlitetest"
)

func TestFromDB(t *testing.T) { sqlitetest.Run(t, "sqlite3", true) }
