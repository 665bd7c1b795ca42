package modernc

import (
	"testing"

	"github.com/asyncgen/asyncgen/internal/sqlitetest"
)

func TestFromDB(t *testing.T) { sqlitetest.Run(t, "sqlite", false) }
