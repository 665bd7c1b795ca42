package ncruces

import (
	"testing"

	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/asyncgen/asyncgen/internal/testing/sqlitetest"
)

func TestFromDB(t *testing.T) { sqlitetest.Run(t, "sqlite3", true) }
